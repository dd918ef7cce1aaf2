#include "services/gateway/accept.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/net/tls.h"
#include "lib/os/socket.h"
#include "lib/os/thread.h"
#include "lib/os/wakeup.h"
#include "services/gateway/file_api.h"
#include "services/gateway/http.h"
#include "services/gateway/stream_api.h"

#define SWEEP_MS 500

/* Which connections count towards a limit. */
struct group {
    size_t limit;
    const struct address *remote; /* NULL for any */
    bool unknown_clients;         /* only those */
    bool requests;                /* only those that have a thread and have shown no ticket */
};

static bool is_in(struct connection *connection, const struct group *group)
{
    return !connection->cut && (!group->unknown_clients || connection->unknown_client) &&
           (!group->remote || address_equal(&connection->info.remote, group->remote)) &&
           (!group->requests ||
            (connection->stage == CONNECTION_REQUEST && !connection_is_proven(connection)));
}

static bool is_full(struct gateway *gateway, const struct group *group)
{
    size_t count = 0;
    struct connection *each;
    TAILQ_FOREACH (each, &gateway->connections, link)
        count += is_in(each, group);
    return count >= group->limit;
}

/* The oldest that has shown no ticket is closed, so that idle callers cannot lock anyone out. */
static bool cut_oldest(struct gateway *gateway, const struct group *group)
{
    struct connection *each;
    TAILQ_FOREACH (each, &gateway->connections, link) {
        if (is_in(each, group) && !connection_is_proven(each)) {
            connection_refuse(each, REFUSAL_TOO_MANY,
                              "too many connections, so the oldest idle one goes");
            connection_cut(each);
            return true;
        }
    }
    return false;
}

static bool make_room(struct gateway *gateway, struct group group, bool for_unknown_client)
{
    struct group unknown_clients = group;
    unknown_clients.unknown_clients = true;
    return !is_full(gateway, &group) || cut_oldest(gateway, &unknown_clients) ||
           (!for_unknown_client && cut_oldest(gateway, &group));
}

/* These may close another connection to make room. */
static bool has_room_for_connection(struct gateway *gateway, const struct address *remote,
                                    bool unknown_client)
{
    return make_room(gateway, (struct group){.limit = CONNECTIONS_PER_ADDRESS, .remote = remote},
                     unknown_client) &&
           make_room(gateway, (struct group){.limit = CONNECTIONS_MAX}, unknown_client);
}

static bool has_room_for_request(struct connection *connection)
{
    struct group all = {.limit = UNPROVEN_REQUESTS_MAX, .requests = true};
    struct group unknown_clients = {
        .limit = UNKNOWN_CLIENT_REQUESTS_MAX, .unknown_clients = true, .requests = true};
    return (!connection->unknown_client || make_room(connection->gateway, unknown_clients, true)) &&
           make_room(connection->gateway, all, connection->unknown_client);
}

/* A TLS handshake costs the loop far more than it costs a client to replay its first message. */
static bool may_handshake(const struct connection *connection)
{
    static const struct ratelimit_rate rate = {UNKNOWN_CLIENT_HANDSHAKES_BURST,
                                               UNKNOWN_CLIENT_HANDSHAKE_EVERY_MS};
    return !connection->unknown_client ||
           !ratelimit_take(&connection->gateway->handshakes, rate, clock_ms());
}

/* With the thread joined before the connection goes, no thread outlives the gateway. */
static void reap(void *context)
{
    struct connection *connection = context;
    struct gateway *gateway = connection->gateway;
    pthread_join(connection->thread, NULL);
    if (connection_is_proven(connection) ||
        ticket_keys_find(gateway->ticket_keys, connection->key, NULL, NULL))
        known_addrs_remember(&gateway->known, &connection->info.remote);
    connection_free(connection);
}

static void *serve(void *argument)
{
    struct connection *connection = argument;
    struct request request = {.connection = connection, .gateway = connection->gateway};
    if (connection->ssl)
        tls_peer_key(connection->ssl, connection->key);
    http_serve(connection->gateway->http, &request);
    if (request.upgraded) {
        stream_api_run(&request);
    } else {
        if (connection->ssl)
            SSL_shutdown(connection->ssl);
        connection_linger(connection, clock_ms() + LINGER_MS);
    }
    file_api_free(request.files);
    request_free(&request);
    loop_post(connection->gateway->daemon->loop, reap, connection);
    return NULL;
}

static void start_thread(struct connection *connection)
{
    struct error error;
    loop_unwatch(connection->gateway->daemon->loop, connection->fd);
    connection->stage = CONNECTION_REQUEST;
    connection->wakeup = wakeup_open();
    if (connection->wakeup < 0)
        error_system(&error, "cannot serve it");
    else if (thread_start(&connection->thread, "connection", serve, connection, &error))
        return;
    connection_refuse(connection, REFUSAL_TOO_MANY, error.text);
    connection_free(connection);
}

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
    if (has_room_for_request(connection))
        start_thread(connection);
    else
        refuse(connection, REFUSAL_TOO_MANY, "too many requests that have shown no ticket");
}

/* RFC 9112 2.2: libmicrohttpd passes over blank lines before a request, so they end no head. */
static bool is_whole(const uint8_t *head, size_t size)
{
    for (; size && (*head == '\r' || *head == '\n'); size--)
        head++;
    return memory_find(head, size, "\n\r\n") || memory_find(head, size, "\n\n");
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
    if (!may_handshake(connection)) {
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

static bool admit(struct gateway *gateway, const struct conn_info *info,
                  const struct admission *admission, bool unknown_client)
{
    struct refusals *refusals = &gateway->refusals;
    if (admission->level == ADMISSION_UNKNOWN_LINK)
        refusal_note(refusals, REFUSAL_UNKNOWN_LINK, info, admission, admission->why);
    else if (admission->level == ADMISSION_NOT_PRIVATE)
        refusal_note(refusals, REFUSAL_NOT_PRIVATE, info, admission, admission->why);
    else if (!has_room_for_connection(gateway, &info->remote, unknown_client))
        refusal_note(refusals, REFUSAL_TOO_MANY, info, admission, "too many connections");
    else
        return true;
    return false;
}

void accept_connection(void *context, int fd, const struct conn_info *info)
{
    struct gateway *gateway = context;
    struct admission admission = gateway_admit(gateway, info);
    bool unknown_client = !known_addrs_include(&gateway->known, &gateway->view, &info->remote);
    gateway->accepted++;
    if (!admit(gateway, info, &admission, unknown_client)) {
        close(fd);
        return;
    }
    socket_tune_stream(fd);
    struct connection *connection = connection_new(gateway, fd, info, &admission);
    connection->unknown_client = unknown_client;
    loop_watch(gateway->daemon->loop, fd, on_readable, connection);
    if (!gateway->sweeping)
        loop_after(gateway->daemon->loop, SWEEP_MS, sweep, gateway);
    gateway->sweeping = true;
}

void accept_drop_unpaired(struct gateway *gateway)
{
    size_t dropped = 0;
    for (struct connection *each = TAILQ_FIRST(&gateway->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->cut || !connection_is_proven(each) ||
            ticket_keys_find(gateway->ticket_keys, each->peer.tls_sha256, NULL, NULL))
            continue;
        connection_cut(each);
        dropped++;
    }
    if (dropped)
        log_info("ended the connections of peers that are no longer paired: %zu", dropped);
}

void accept_describe(struct gateway *gateway, struct msg_gateway_state *out, struct arena *arena)
{
    static const char *const stages[] = {"waiting", "request", "stream"};
    out->connections.items = arena_alloc(arena, CONNECTIONS_MAX * sizeof *out->connections.items);
    pthread_mutex_lock(&gateway->lock);
    for (const struct connection *each = TAILQ_FIRST(&gateway->connections); each;
         each = TAILQ_NEXT(each, link)) {
        if (each->cut)
            continue;
        out->connections.items[out->connections.count++] = (struct msg_connection){
            .address = arena_text(arena, address_format(&each->info.remote).text),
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

void accept_stop(struct gateway *gateway)
{
    loop_cancel(gateway->daemon->loop, sweep, gateway);
    for (struct connection *each = TAILQ_FIRST(&gateway->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        connection_cut(each);
    }
    while (!TAILQ_EMPTY(&gateway->connections)) {
        clock_sleep_ms(1);
        loop_drain(gateway->daemon->loop);
    }
    known_addrs_free(&gateway->known);
}
