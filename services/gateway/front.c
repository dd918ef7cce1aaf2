#include "services/gateway/front.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/net/tls.h"
#include "lib/os/socket.h"
#include "services/gateway/crowd.h"

#define SWEEP_MS 500

static void refuse(struct connection *connection, enum refusal reason, const char *why)
{
    connection_refuse(connection, reason, why);
    connection_cut(connection);
}

/* Peers connect and close to see whether a wire is alive, and drop probes that they no longer need.
 */
static void on_closed(struct connection *connection)
{
    if (connection->spoke)
        connection_refuse(connection, REFUSAL_BAD_REQUEST, "it left before its request was whole");
    connection_cut(connection);
}

static void start(struct connection *connection)
{
    if (crowd_admits_request(connection))
        connection_start(connection);
    else
        refuse(connection, REFUSAL_TOO_MANY, "too many requests that have shown no ticket");
}

/* RFC 9112 2.2: libmicrohttpd passes over blank lines before a request, so they end no head. */
static bool is_whole(const uint8_t *head, size_t size)
{
    for (; size && (*head == '\r' || *head == '\n'); size--)
        head++;
    return memmem(head, size, "\n\r\n", 3) || memmem(head, size, "\n\n", 2);
}

/* Starts or refuses the connection if these bytes settle it; false if more must come. */
static bool settle(struct connection *connection, const uint8_t *head, size_t size)
{
    connection->spoke = true;
    if (is_whole(head, size))
        start(connection);
    else if (size == REQUEST_HEAD_MAX)
        refuse(connection, REFUSAL_BAD_REQUEST, "its request head is over the limit of 16 KiB");
    else
        return false;
    return true;
}

/* The first read also does the handshake. Our part of that fits any socket's buffer, so a caller
 * that makes us wait to write is not worth waiting for. */
static void read_tls(struct connection *connection)
{
    struct buffer *head = &connection->head;
    uint8_t bytes[REQUEST_HEAD_MAX];
    const char *why = "it does not read";
    /* One record a call: else a caller that keeps updating its keys would keep the loop. */
    SSL_clear_mode(connection->ssl, SSL_MODE_AUTO_RETRY);
    int got = SSL_read(connection->ssl, bytes, (int)(REQUEST_HEAD_MAX - head->size));
    SSL_set_mode(connection->ssl, SSL_MODE_AUTO_RETRY);
    if (got > 0) {
        buffer_add(head, bytes, (size_t)got);
        settle(connection, head->data, head->size);
        return;
    }
    short wants = tls_wants(connection->ssl, got, &why);
    if (wants == POLLOUT || (!wants && errno == EPROTO)) {
        char text[128];
        snprintf(text, sizeof text, "TLS failed: %s", why);
        refuse(connection, REFUSAL_HANDSHAKE, text);
    } else if (!wants) {
        on_closed(connection);
    }
}

static void begin_tls(struct connection *connection)
{
    if (!crowd_admits_handshake(connection)) {
        refuse(connection, REFUSAL_TOO_MANY, "too many handshakes from addresses of no peer");
        return;
    }
    connection->ssl = tls_server(connection->gateway->tls, connection->fd);
    if (connection->ssl)
        read_tls(connection);
    else
        refuse(connection, REFUSAL_HANDSHAKE, "OpenSSL cannot make a connection");
}

static void wake_at(const struct connection *connection, size_t size)
{
    setsockopt(connection->fd, SOL_SOCKET, SO_RCVLOWAT, &(int){(int)size}, sizeof(int));
}

/* Plain bytes stay in the socket, for libmicrohttpd to read. */
static void peek(struct connection *connection)
{
    uint8_t bytes[REQUEST_HEAD_MAX];
    ssize_t got = recv(connection->fd, bytes, sizeof bytes, MSG_PEEK);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= (ssize_t)connection->peeked) {
        on_closed(connection);
    } else if (admission_is_tls(bytes[0])) {
        begin_tls(connection);
    } else if (connection->admission.level == ADMISSION_TLS) {
        refuse(connection, REFUSAL_NEEDS_TLS, connection->admission.why);
    } else {
        if (connection->peeked)
            wake_at(connection, 1);
        connection->peeked = (size_t)got;
        if (!settle(connection, bytes, connection->peeked))
            wake_at(connection, connection->peeked + 1);
    }
}

static void on_readable(void *context)
{
    struct connection *connection = context;
    if (connection->ssl)
        read_tls(connection);
    else
        peek(connection);
}

static void sweep(void *context)
{
    struct gateway *gateway = context;
    int64_t now = clock_ms();
    gateway->sweeping = false;
    for (struct connection *each = TAILQ_FIRST(&gateway->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->cut || connection_is_proven(each))
            continue;
        if (now - each->arrived < UNPROVEN_MS)
            gateway->sweeping = true;
        else if (each->ssl || each->spoke)
            refuse(each, REFUSAL_TOO_SLOW, "its request took over 10 s");
        else
            connection_cut(each);
    }
    if (gateway->sweeping)
        loop_after(gateway->daemon->loop, SWEEP_MS, sweep, gateway);
}

static bool admit(struct gateway *gateway, const struct arrival *arrival,
                  const struct admission *admission, bool stranger)
{
    struct refusals *refusals = &gateway->refusals;
    if (admission->level == ADMISSION_UNKNOWN_LINK)
        refusal_note(refusals, REFUSAL_UNKNOWN_LINK, arrival, admission, admission->why);
    else if (admission->level == ADMISSION_NOT_PRIVATE)
        refusal_note(refusals, REFUSAL_NOT_PRIVATE, arrival, admission, admission->why);
    else if (!crowd_admits(gateway, &arrival->remote, stranger))
        refusal_note(refusals, REFUSAL_TOO_MANY, arrival, admission, "too many connections");
    else
        return true;
    return false;
}

void front_accept(void *context, int fd, const struct arrival *arrival)
{
    struct gateway *gateway = context;
    struct admission admission = gateway_admit(gateway, arrival);
    bool stranger = !regulars_include(&gateway->regulars, &gateway->view, &arrival->remote);
    gateway->accepted++;
    if (!admit(gateway, arrival, &admission, stranger)) {
        close(fd);
        return;
    }
    socket_tune_stream(fd);
    struct connection *connection = connection_new(gateway, fd, arrival, &admission);
    connection->stranger = stranger;
    loop_watch(gateway->daemon->loop, fd, on_readable, connection);
    if (!gateway->sweeping)
        loop_after(gateway->daemon->loop, SWEEP_MS, sweep, gateway);
    gateway->sweeping = true;
}

void front_drop_unpaired(struct gateway *gateway)
{
    size_t dropped = 0;
    for (struct connection *each = TAILQ_FIRST(&gateway->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->cut || !connection_is_proven(each) ||
            roster_find(gateway->roster, each->peer.tls_sha256, NULL, NULL))
            continue;
        connection_cut(each);
        dropped++;
    }
    if (dropped)
        log_info("ended the connections of peers that are no longer paired: %zu", dropped);
}

void front_describe(struct gateway *gateway, struct msg_gateway_state *out, struct arena *arena)
{
    static const char *const stages[] = {"waiting", "request", "stream"};
    out->connections.items = arena_alloc(arena, CONNECTIONS_MAX * sizeof *out->connections.items);
    pthread_mutex_lock(&gateway->lock);
    for (const struct connection *each = TAILQ_FIRST(&gateway->connections); each;
         each = TAILQ_NEXT(each, link)) {
        if (each->cut)
            continue;
        out->connections.items[out->connections.count++] = (struct msg_connection){
            .address = arena_text(arena, address_format(&each->arrival.remote).text),
            .interface = each->admission.interface,
            .class = each->admission.class,
            .tls = each->ssl != NULL,
            .stage = stages[each->stage],
            .peer = arena_text(arena, each->peer.name),
            .job = arena_text(arena, each->job),
            .seconds = (double)(clock_ms() - each->arrived) / 1000};
    }
    pthread_mutex_unlock(&gateway->lock);
}

void front_stop(struct gateway *gateway)
{
    loop_cancel(gateway->daemon->loop, sweep, gateway);
    connection_end_all(gateway);
    regulars_free(&gateway->regulars);
}
