#include "services/gateway/tls_proxy.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/net/pacer.h"
#include "lib/net/tls.h"
#include "lib/os/socket.h"
#include "proto/frame.h"

/* A TLS connection that moves bytes both ways without blocking. */
struct tls_io_side {
    short wants; /* the poll event that it is blocked for, or 0 */
    bool over;
};

struct tls_io {
    const struct connection *connection;
    struct tls_io_side in, out;
    size_t awaited; /* plaintext, less than which is not worth waking for */
};

static bool can_go(const struct tls_io_side *side)
{
    return !side->wants && !side->over;
}

/* Both return how much they moved. If that is less than `size`, that side is blocked or over. Once
 * `out` is over, all that is written is dropped. */
static size_t tls_io_read(struct tls_io *tls, uint8_t *out, size_t size)
{
    size_t done = 0;
    while (done < size && can_go(&tls->in)) {
        size_t got = tls_read(tls->connection->ssl, out + done, size - done, &tls->in.wants);
        tls->in.over = !got && !tls->in.wants;
        done += got;
    }
    return done;
}

static size_t tls_io_write(struct tls_io *tls, const uint8_t *bytes, size_t size)
{
    size_t done = 0;
    while (done < size && can_go(&tls->out)) {
        size_t sent = tls_write(tls->connection->ssl, bytes + done, size - done, &tls->out.wants);
        tls->out.over = !sent && !tls->out.wants;
        done += sent;
    }
    return tls->out.over ? size : done;
}

static void tls_io_flush(struct tls_io *tls)
{
    if (can_go(&tls->out) && tls_flush(tls->connection->ssl) < 0)
        tls->out = errno == EAGAIN ? (struct tls_io_side){.wants = POLLOUT}
                                   : (struct tls_io_side){.over = true};
}

/* Sleeps until a blocked side can go on or `other` is ready. False on a timeout or a cut. */
static bool tls_io_wait(struct tls_io *tls, struct pollfd *other, int timeout_ms)
{
    /* A socket that is asked for nothing is left out: a hang-up would end every wait at once. */
    short events = (short)(tls->in.wants | tls->out.wants);
    struct pollfd fds[] = {{events ? tls->connection->fd : -1, events, 0},
                           {tls->connection->wakeup, POLLIN, 0},
                           {other->events ? other->fd : -1, other->events, 0}};
    size_t needed = tls->awaited && tls->in.wants == POLLIN
                        ? tls_input_needed(tls->connection->ssl, tls->awaited)
                        : 0;
    int ready = socket_poll_for(tls->connection->fd, needed, fds, 3, timeout_ms);
    other->revents = fds[2].revents;
    if (fds[0].revents & (tls->in.wants | POLLERR | POLLHUP))
        tls->in.wants = 0;
    if (fds[0].revents & (tls->out.wants | POLLERR | POLLHUP))
        tls->out.wants = 0;
    return ready != 0 && !fds[1].revents;
}

/* Lets blocked sides try again without a poll. */
static void tls_io_retry(struct tls_io *tls)
{
    tls->in.wants = tls->out.wants = 0;
}

/* The caller may not read until it has written, so what it writes must go somewhere. */
static bool wait_to_write(struct tls_io *tls, int64_t deadline)
{
    uint8_t unwanted[TLS_RECORD_SIZE];
    bool more = tls_io_read(tls, unwanted, sizeof unwanted) == sizeof unwanted;
    int64_t left = deadline - clock_ms();
    if (more)
        tls_io_retry(tls);
    return left > 0 && !tls->connection->cut &&
           (more || tls_io_wait(tls, &(struct pollfd){0}, (int)left));
}

/* Sends these last bytes and closes TLS, dropping what comes in. Blocks. */
static void tls_io_finish(struct tls_io *tls, const uint8_t *bytes, size_t size, int64_t deadline)
{
    tls_io_retry(tls);
    for (size_t done = 0;;) {
        done += tls_io_write(tls, bytes + done, size - done);
        tls_io_flush(tls);
        if (!tls->out.wants)
            break;
        if (!wait_to_write(tls, deadline))
            return;
    }
    /* HTTP and the frames both say where they end, so the alert need not be waited for. */
    if (!tls->out.over && SSL_shutdown(tls->connection->ssl) < 0)
        ERR_clear_error();
}

#define COPY_BUFFER_SIZE (8 * TLS_RECORD_SIZE)

/* One direction: filled when it is empty, then drained. */
struct copy_buffer {
    uint8_t *bytes;
    size_t start, end;
    bool over; /* the inner socket takes, or gives, no more */
};

struct http_copy {
    struct tls_io tls;
    struct pollfd inner;
    struct copy_buffer in, out;
};

static bool is_empty(const struct copy_buffer *buffer)
{
    return buffer->start == buffer->end;
}

/* Both return whether anything moved. */
static bool carry_in(struct http_copy *copy)
{
    struct copy_buffer *buffer = &copy->in;
    if (buffer->over)
        return false;
    if (is_empty(buffer)) {
        buffer->start = 0;
        buffer->end = tls_io_read(&copy->tls, buffer->bytes, COPY_BUFFER_SIZE);
    }
    if (is_empty(buffer)) {
        buffer->over = copy->tls.in.over;
        if (buffer->over)
            shutdown(copy->inner.fd, SHUT_WR);
        return false;
    }
    ssize_t sent = send(copy->inner.fd, buffer->bytes + buffer->start, buffer->end - buffer->start,
                        MSG_NOSIGNAL);
    if (sent > 0)
        buffer->start += (size_t)sent;
    else if (errno == EAGAIN)
        copy->inner.events |= POLLOUT;
    else
        buffer->over = true;
    return sent > 0;
}

static bool carry_out(struct http_copy *copy)
{
    struct copy_buffer *buffer = &copy->out;
    if (is_empty(buffer) && !buffer->over) {
        ssize_t got = recv(copy->inner.fd, buffer->bytes, COPY_BUFFER_SIZE, 0);
        buffer->start = 0;
        buffer->end = got > 0 ? (size_t)got : 0;
        if (got < 0 && errno == EAGAIN)
            copy->inner.events |= POLLIN;
        else
            buffer->over = got <= 0;
    }
    size_t sent =
        tls_io_write(&copy->tls, buffer->bytes + buffer->start, buffer->end - buffer->start);
    buffer->start += sent;
    if (!sent)
        tls_io_flush(&copy->tls);
    return sent > 0;
}

static bool step(struct http_copy *copy)
{
    struct tls_io *tls = &copy->tls;
    copy->inner.events = 0;
    bool moved_in = carry_in(copy), moved_out = carry_out(copy);
    if (tls->connection->cut || tls->out.over || (copy->out.over && !tls->out.wants))
        return false;
    if (moved_in || moved_out)
        return true;
    /* Unless the caller is what we wait for, libmicrohttpd's own deadlines end the wait. */
    return tls_io_wait(tls, &copy->inner, tls->out.wants ? IDLE_MS : -1);
}

void tls_proxy_to_http(const struct connection *connection, int inner)
{
    if (!tls_read_ahead(connection->ssl) || !tls_gather_writes(connection->ssl))
        return;
    uint8_t *room = memory_resize(NULL, 2, COPY_BUFFER_SIZE);
    struct http_copy copy = {.tls.connection = connection,
                             .inner.fd = inner,
                             .in = {room, 0, connection->head.size, false},
                             .out = {room + COPY_BUFFER_SIZE, 0, 0, false}};
    memcpy(room, connection->head.data, connection->head.size);
    while (step(&copy))
        continue;
    free(room);
}

/* Neither direction ever waits for the other: each moves what it can, and the thread sleeps only
 * when both are blocked. Transfer judges whether a stream is dead, and then closes the ring; that
 * is this sleep's deadline. */

/* Whole records: few enough to be in the cache when they are used, and enough for system calls and
 * wake-ups not to count. */
#define BATCH (8 * TLS_RECORD_SIZE)
/* How much of a full ring must be free again before this thread wakes. */
#define REFILL (5 * TLS_RECORD_SIZE)

_Static_assert(FRAME_MAX + REFILL <= RING_SIZE,
               "transfer could wait for the rest of a frame while this thread waits for room");

static size_t one_batch(size_t size)
{
    return size < BATCH ? size : BATCH;
}

/* Both return whether they could go on at once. */
static bool decrypt_to_ring(struct tls_io *tls, struct ring *ring)
{
    size_t room;
    uint8_t *to = ring_writable(ring, &room);
    size_t got = tls_io_read(tls, to, one_batch(room));
    if (got)
        ring_produce(ring, got);
    return got == BATCH;
}

static bool encrypt_from_ring(struct tls_io *tls, struct ring *ring)
{
    size_t size;
    const uint8_t *from = ring_readable(ring, &size);
    size_t sent = tls_io_write(tls, from, one_batch(size));
    if (sent)
        ring_consume(ring, sent);
    if (sent == size)
        tls_io_flush(tls);
    return sent == BATCH;
}

/* False if transfer has gone. */
static bool wait_for_either(struct tls_io *tls, struct ring *ring)
{
    /* A side that the socket does not hold up is held up by the ring. */
    if (!ring_arm(ring, tls->out.wants ? 0 : 1, tls->in.wants ? 0 : REFILL)) {
        tls_io_retry(tls);
        return true;
    }
    struct pollfd wakeup = {ring_wakeup_fd(ring), POLLIN, 0};
    tls->awaited = ring_missing(ring);
    if (!tls_io_wait(tls, &wakeup, -1))
        tls_io_retry(tls);
    tls->awaited = 0;
    return ring_disarm(ring, wakeup.revents != 0);
}

void tls_proxy_to_ring(const struct connection *connection, struct ring *ring)
{
    struct tls_io tls = {.connection = connection};
    struct paced_socket *paced = pacer_add(connection->fd);
    bool attached = true;
    while (attached && !connection->cut) {
        bool more_in = decrypt_to_ring(&tls, ring), more_out = encrypt_from_ring(&tls, ring);
        if (tls.in.over)
            break;
        if (more_in || more_out)
            tls_io_retry(&tls);
        else
            attached = wait_for_either(&tls, ring);
    }
    int64_t deadline = clock_ms() + STREAM_FLUSH_MS;
    if (!attached) {
        size_t size;
        const uint8_t *last = ring_readable(ring, &size);
        tls_io_finish(&tls, last, size, deadline);
    }
    pacer_remove(paced);
    ring_close(ring);
    if (!attached)
        connection_linger(connection, deadline);
}
