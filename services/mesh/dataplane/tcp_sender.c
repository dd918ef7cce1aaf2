#include "services/mesh/dataplane/tcp_sender.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "services/mesh/dataplane/tcp_frames.h"
#include "services/mesh/forward/big_endian.h"

#define MESSAGES_MAX 128 /* in one call */

void tcp_sender_init(struct tcp_sender *sender, int fd, bool dialled)
{
    *sender = (struct tcp_sender){.fd = fd};
    pthread_mutex_init(&sender->lock, NULL);
    if (dialled)
        buffer_add(&sender->waiting, TCP_FRAMES_PREFIX, TCP_FRAMES_PREFIX_SIZE);
}

void tcp_sender_destroy(struct tcp_sender *sender)
{
    buffer_free(&sender->waiting);
    pthread_mutex_destroy(&sender->lock);
}

/* How many bytes left, or -1 if none ever will. Darwin says ENOTCONN while it connects. After any
 * other failure a message may be cut short, so the connection ends, which its reader notices. */
static ssize_t write_pieces(int fd, struct iovec *pieces, size_t count)
{
    ssize_t sent =
        sendmsg(fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = (int)count}, MSG_NOSIGNAL);
    if (sent >= 0 || errno == EAGAIN || errno == EINTR || errno == ENOTCONN || errno == ENOBUFS)
        return sent > 0 ? sent : 0;
    shutdown(fd, SHUT_RDWR);
    return -1;
}

static bool flush(struct tcp_sender *sender)
{
    struct buffer *waiting = &sender->waiting;
    if (!waiting->size)
        return true;
    ssize_t sent = write_pieces(sender->fd, &(struct iovec){waiting->data, waiting->size}, 1);
    size_t gone = sent < 0 ? waiting->size : (size_t)sent;
    waiting->size -= gone;
    memmove(waiting->data, waiting->data + gone, waiting->size);
    return !waiting->size;
}

/* Keeps what `sent` bytes left of a message's two pieces. Returns how many went beyond it. */
static size_t keep_rest(struct tcp_sender *sender, const struct iovec pieces[2], size_t sent)
{
    for (size_t i = 0; i < 2; i++) {
        size_t gone = sent < pieces[i].iov_len ? sent : pieces[i].iov_len;
        if (gone < pieces[i].iov_len)
            buffer_add(&sender->waiting, (const uint8_t *)pieces[i].iov_base + gone,
                       pieces[i].iov_len - gone);
        sent -= gone;
    }
    return sent;
}

/* False if the socket took none. */
static bool send_some(struct tcp_sender *sender, struct udp_sender_load *load,
                      struct counters *counters)
{
    uint8_t lengths[MESSAGES_MAX][TCP_FRAMES_LENGTH_SIZE];
    struct iovec pieces[2 * MESSAGES_MAX];
    size_t count = load->count < MESSAGES_MAX ? load->count : MESSAGES_MAX, bytes = 0;
    for (size_t i = 0; i < count; bytes += load->sizes[i++]) {
        be_put16(lengths[i], load->sizes[i] + TCP_FRAMES_LENGTH_SIZE);
        pieces[2 * i] = (struct iovec){lengths[i], TCP_FRAMES_LENGTH_SIZE};
        pieces[2 * i + 1] = (struct iovec){(void *)(load->bytes + bytes), load->sizes[i]};
    }
    ssize_t sent = write_pieces(sender->fd, pieces, 2 * count);
    if (sent < 0) {
        counters_add(counters, COUNTER_SEND_FAILED, count);
        udp_sender_skip(load, count, bytes);
        return true;
    }
    for (size_t i = 0, left = (size_t)sent; i < count && left; i++) {
        left = keep_rest(sender, &pieces[2 * i], left);
        udp_sender_skip(load, 1, load->sizes[0]);
    }
    return sent > 0;
}

void tcp_sender_send(struct tcp_sender *sender, struct udp_sender_load *load,
                     struct counters *counters)
{
    pthread_mutex_lock(&sender->lock);
    for (bool open = flush(sender); open && load->count;)
        open = send_some(sender, load, counters) && !sender->waiting.size;
    pthread_mutex_unlock(&sender->lock);
}

bool tcp_sender_queue(struct tcp_sender *sender, const uint8_t *bytes, size_t size)
{
    uint8_t length[TCP_FRAMES_LENGTH_SIZE];
    pthread_mutex_lock(&sender->lock);
    bool fits = sender->waiting.size + size <= TCP_SENDER_WAITING_MAX;
    if (fits) {
        be_put16(length, size + sizeof length);
        buffer_add(&sender->waiting, length, sizeof length);
        buffer_add(&sender->waiting, bytes, size);
    }
    flush(sender);
    pthread_mutex_unlock(&sender->lock);
    return fits;
}

bool tcp_sender_flush(struct tcp_sender *sender)
{
    pthread_mutex_lock(&sender->lock);
    bool done = flush(sender);
    pthread_mutex_unlock(&sender->lock);
    return done;
}
