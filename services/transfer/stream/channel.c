#include "services/transfer/stream/channel.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/net/pacer.h"
#include "lib/net/tls.h"
#include "lib/os/socket.h"
#include "lib/os/wakeup.h"
#include "proto/frame.h"

/* Small frames are read many at a time. A large one is read with only the start of the next, so
 * that there is next to nothing to move to the front of the buffer afterwards. */
#define READ_AT_LEAST ((size_t)128 * 1024)
#define READ_PAST_FRAME 256
#define INPUT_SIZE (FRAME_MAX + READ_PAST_FRAME)

_Static_assert(FRAME_MAX <= RING_SIZE, "a frame must fit the ring");

struct channel {
    struct ring *ring;
    bool ring_closed;
    int fd;
    struct paced_socket *paced;
    SSL *ssl;
    bool tls_is_dry; /* the last read asked for input */
    uint8_t *input;
    size_t start, end;
};

struct channel *channel_over_socket(int fd, SSL *ssl)
{
    struct channel *channel = memory_zeroed(sizeof *channel);
    *channel = (struct channel){.fd = fd, .ssl = ssl, .input = memory_resize(NULL, INPUT_SIZE, 1)};
    socket_tune_stream(fd);
    channel->paced = pacer_add(fd);
    if (ssl && !tls_gather_writes(ssl))
        shutdown(fd, SHUT_RDWR);
    return channel;
}

struct channel *channel_over_ring(struct ring *ring)
{
    struct channel *channel = memory_zeroed(sizeof *channel);
    *channel = (struct channel){.ring = ring, .fd = ring_wakeup_fd(ring)};
    return channel;
}

void channel_close(struct channel *channel)
{
    pacer_remove(channel->paced);
    if (channel->ring)
        ring_close(channel->ring);
    else
        close(channel->fd);
    SSL_free(channel->ssl);
    free(channel->input);
    free(channel);
}

struct blob channel_peek(struct channel *channel)
{
    struct blob bytes;
    if (channel->ring)
        bytes.data = ring_readable(channel->ring, &bytes.size);
    else
        bytes = (struct blob){channel->input + channel->start, channel->end - channel->start};
    return bytes;
}

void channel_consume(struct channel *channel, size_t size)
{
    if (channel->ring)
        ring_consume(channel->ring, size);
    else
        channel->start += size;
}

static ssize_t socket_result(ssize_t result)
{
    if (result < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -1;
    errno = ENODATA;
    return result ? result : -1;
}

static ssize_t read_socket(struct channel *channel, uint8_t *out, size_t size)
{
    if (!channel->ssl)
        return socket_result(recv(channel->fd, out, size, MSG_DONTWAIT));
    short wants = 0;
    size_t got = tls_read(channel->ssl, out, size, &wants);
    channel->tls_is_dry = wants == POLLIN;
    return got || wants ? (ssize_t)got : -1;
}

int channel_fill(struct channel *channel, size_t want)
{
    if (channel->ring)
        return channel_peek(channel).size >= want ? 1 : -channel->ring_closed;
    memmove(channel->input, channel->input + channel->start, channel->end - channel->start);
    channel->end -= channel->start;
    channel->start = 0;
    size_t limit = want < READ_AT_LEAST ? READ_AT_LEAST : want + READ_PAST_FRAME;
    while (channel->end < want) {
        ssize_t got = read_socket(channel, channel->input + channel->end, limit - channel->end);
        if (got <= 0)
            return (int)got;
        channel->end += (size_t)got;
    }
    return 1;
}

static ssize_t write_ring(struct channel *channel, const uint8_t *bytes, size_t size)
{
    size_t room;
    uint8_t *place = ring_writable(channel->ring, &room);
    if (channel->ring_closed)
        return -1;
    size = size < room ? size : room;
    memcpy(place, bytes, size);
    ring_produce(channel->ring, size);
    return (ssize_t)size;
}

int channel_push(struct channel *channel)
{
    if (!channel->ssl || tls_flush(channel->ssl) == 0)
        return 1;
    return errno == EAGAIN ? 0 : -1;
}

ssize_t channel_write(struct channel *channel, const uint8_t *bytes, size_t size, bool more)
{
    if (channel->ring)
        return write_ring(channel, bytes, size);
    if (!channel->ssl)
        return socket_result(socket_send(channel->fd, bytes, size, more));
    short wants = 0;
    size_t sent = tls_write(channel->ssl, bytes, size, &wants);
    return sent || wants ? (ssize_t)sent : -1;
}

bool channel_can_send_files(const struct channel *channel)
{
    return !channel->ring && !channel->ssl;
}

ssize_t channel_send_file(struct channel *channel, int file, uint64_t offset, size_t size)
{
    return socket_result(socket_send_file(channel->fd, file, offset, size));
}

/* A shaped wire delivers a frame in many pieces, and to wake for each costs more than the bytes. */
static void poll_socket(struct channel *channel, size_t want, struct pollfd polls[2], int ms)
{
    size_t have = channel_peek(channel).size, missing = want > have ? want - have : 0;
    if (missing && channel->ssl)
        missing = channel->tls_is_dry ? tls_input_needed(channel->ssl, missing) : 0;
    socket_poll_for(channel->fd, missing, polls, 2, ms);
}

void channel_wait(struct channel *channel, size_t want, bool writing, int wakeup, int ms)
{
    struct pollfd polls[] = {{.fd = channel->fd, .events = POLLIN},
                             {.fd = wakeup, .events = POLLIN}};
    if (!channel->ring)
        polls[0].events = (short)((want ? POLLIN : 0) | (writing ? POLLOUT : 0));
    else if (!ring_arm(channel->ring, want, writing ? RING_SIZE / 2 : 0))
        return;
    if (!want && !writing)
        polls[0].fd = -1;
    if (channel->ring)
        poll(polls, COUNT_OF(polls), ms);
    else
        poll_socket(channel, want, polls, ms);
    if (channel->ring && !ring_disarm(channel->ring, polls[0].revents != 0))
        channel->ring_closed = true;
    if (polls[1].revents)
        wakeup_clear(wakeup);
}

uint64_t channel_progress(const struct channel *channel)
{
    return channel->ring ? 0 : socket_progress(channel->fd);
}
