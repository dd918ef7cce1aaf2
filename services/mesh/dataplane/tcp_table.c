#include "services/mesh/dataplane/tcp_table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "lib/os/tcp_port.h"
#include "proto/overlay.h"
#include "services/mesh/dataplane/esp.h"
#include "services/mesh/dataplane/tcp_frames.h"

#define READ_SIZE ((size_t)120 * 1024)
#define SWEEP_MS 500
#define REDIAL_MS 1000 /* between two connections on one path */
#define ANSWER_MS 5000 /* a request that draws no byte for so long is on a dead connection */
#define FLUSH_MIN_MS 5 /* the loop cannot wait for a socket to be writable, so it tries again */
#define ACCEPT_PAUSE_MS 500
#define IPV6_SITE_SIZE 7
#define IKE_FLAGS_AT 23 /* counting the non-ESP marker */
#define IKE_FLAG_RESPONSE 0x20

/* One that this end dialled stays listed after it closes, to be dialled again in its time. */
struct connection {
    TAILQ_ENTRY(connection) link;
    struct tcp_table *table;
    struct tunnel_path path;
    bool open, used;
    struct tcp_sender sender;
    struct tcp_frames frames;
    int64_t opened_ms, wanted_ms;
    int64_t asked_ms; /* of the first IKE request since anything arrived, or 0 */
    int64_t flush_ms;
    size_t unproven_bytes;
};

struct tcp_table {
    struct loop *loop;
    struct counters *counters;
    struct tcp_table_hooks hooks;
    int listener, reserved;
    uint16_t listen_port, dial_port;
    TAILQ_HEAD(, connection) connections; /* oldest first */
    uint8_t *input;
};

static void flush(void *context)
{
    struct connection *connection = context;
    if (tcp_sender_flush(&connection->sender)) {
        connection->flush_ms = FLUSH_MIN_MS;
        return;
    }
    if (connection->flush_ms < SWEEP_MS)
        connection->flush_ms += connection->flush_ms / 2;
    loop_after(connection->table->loop, connection->flush_ms, flush, connection);
}

static void disconnect(struct connection *connection)
{
    struct tcp_table *table = connection->table;
    if (!connection->open)
        return;
    connection->open = false;
    if (table->hooks.changed)
        table->hooks.changed(table->hooks.context, &connection->path);
    loop_unwatch(table->loop, connection->sender.fd);
    loop_cancel(table->loop, flush, connection);
    close(connection->sender.fd);
    tcp_sender_destroy(&connection->sender);
    buffer_free(&connection->frames.partial);
}

static void discard(struct tcp_table *table, struct connection *connection)
{
    disconnect(connection);
    TAILQ_REMOVE(&table->connections, connection, link);
    free(connection);
}

/* Asks again only if the last answer was no, so that a flood of callers costs little. */
static bool is_used(struct connection *connection)
{
    const struct tcp_table_hooks *hooks = &connection->table->hooks;
    return connection->used ||
           (connection->used = hooks->is_used(hooks->context, &connection->path));
}

/* False if the stream is not to be read any further (RFC 9329 6.1). */
static bool take_messages(struct connection *connection, struct cursor input)
{
    const struct tcp_table_hooks *hooks = &connection->table->hooks;
    struct cursor message;
    enum tcp_frames_result result;
    while ((result = tcp_frames_next(&connection->frames, &input, &message)) ==
           TCP_FRAMES_MESSAGE) {
        if (hooks->message(hooks->context, &connection->path, message))
            connection->unproven_bytes = 0;
        else if (!connection->used || esp_classify(message.next, message.left).kind != ESP_IKE)
            connection->unproven_bytes += TCP_FRAMES_LENGTH_SIZE + message.left;
        if (connection->unproven_bytes > TCP_TABLE_UNPROVEN_BYTES)
            return false;
    }
    return result == TCP_FRAMES_MORE;
}

static void on_readable(void *context)
{
    struct connection *connection = context;
    struct tcp_table *table = connection->table;
    ssize_t size = read(connection->sender.fd, table->input, READ_SIZE);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size > 0) {
        connection->asked_ms = 0;
        table->hooks.begin(table->hooks.context);
        bool good = take_messages(connection, cursor_over(table->input, (size_t)size));
        table->hooks.end(table->hooks.context);
        if (good)
            return;
        counters_add(table->counters, COUNTER_TCP_REFUSED, 1);
    }
    if (connection->path.transport == TUNNEL_TCP_DIALLED)
        disconnect(connection);
    else
        discard(table, connection);
}

static void attach(struct connection *connection, int fd)
{
    struct tcp_table *table = connection->table;
    bool dialled = connection->path.transport == TUNNEL_TCP_DIALLED;
    tcp_sender_init(&connection->sender, fd, dialled);
    connection->frames = (struct tcp_frames){.prefix_left = dialled ? 0 : TCP_FRAMES_PREFIX_SIZE};
    connection->asked_ms = 0;
    connection->flush_ms = FLUSH_MIN_MS;
    connection->unproven_bytes = 0;
    connection->open = true;
    loop_watch(table->loop, fd, on_readable, connection);
    table->hooks.changed(table->hooks.context, &connection->path);
}

static void dial_if_due(struct connection *connection, int64_t now)
{
    const struct tunnel_path *path = &connection->path;
    if (connection->open || (connection->opened_ms && now < connection->opened_ms + REDIAL_MS))
        return;
    connection->opened_ms = now;
    int fd = tcp_port_dial(connection->table->dial_port,
                           &(struct udp_path){path->remote, path->port, .index = path->index});
    if (fd < 0)
        return;
    attach(connection, fd);
    flush(connection);
}

static void sweep(void *context)
{
    struct tcp_table *table = context;
    int64_t now = clock_ms();
    for (struct connection *each = TAILQ_FIRST(&table->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        each->used = false;
        if (is_used(each))
            each->wanted_ms = now;
        if (now - each->wanted_ms >= TCP_TABLE_UNUSED_MS) {
            discard(table, each);
            continue;
        }
        if (each->asked_ms && now - each->asked_ms >= ANSWER_MS)
            disconnect(each);
        if (each->used && each->path.transport == TUNNEL_TCP_DIALLED)
            dial_if_due(each, now);
    }
    if (TAILQ_EMPTY(&table->connections))
        pages_release(table->input, READ_SIZE);
    else
        loop_after(table->loop, SWEEP_MS, sweep, table);
}

static struct connection *find(const struct tcp_table *table, const struct tunnel_path *path)
{
    struct connection *each;
    TAILQ_FOREACH (each, &table->connections, link)
        if (tunnel_same_remote(&each->path, path))
            return each;
    return NULL;
}

static bool same_sender(const struct address *a, const struct address *b)
{
    return a->family == b->family &&
           memcmp(a->bytes, b->bytes, a->family == AF_INET ? 4 : IPV6_SITE_SIZE) == 0;
}

/* The oldest gives way, since a real handshake takes only a few round trips. One sender alone
 * displaces only its own. */
static void make_room(struct tcp_table *table, const struct tunnel_path *path)
{
    struct connection *each, *oldest = NULL, *oldest_own = NULL;
    size_t count = 0, own = 0;
    TAILQ_FOREACH (each, &table->connections, link) {
        if (each->path.transport != path->transport || is_used(each))
            continue;
        if (!count++)
            oldest = each;
        if (same_sender(&each->path.remote, &path->remote) && !own++)
            oldest_own = each;
    }
    bool accepted = path->transport == TUNNEL_TCP_ACCEPTED;
    if (accepted && own >= TCP_TABLE_UNUSED_PER_ADDRESS)
        discard(table, oldest_own);
    else if (count >= TCP_TABLE_UNUSED_MAX)
        discard(table, oldest);
    else
        return;
    counters_add(table->counters, COUNTER_TCP_REFUSED, accepted);
}

static struct connection *add(struct tcp_table *table, const struct tunnel_path *path)
{
    make_room(table, path);
    struct connection *connection = memory_zeroed(sizeof *connection);
    *connection = (struct connection){.table = table, .path = *path, .wanted_ms = clock_ms()};
    if (TAILQ_EMPTY(&table->connections))
        loop_after(table->loop, SWEEP_MS, sweep, table);
    TAILQ_INSERT_TAIL(&table->connections, connection, link);
    return connection;
}

static void on_caller(void *context);

static void watch_listener(void *context)
{
    struct tcp_table *table = context;
    loop_watch(table->loop, table->listener, on_caller, table);
}

static void on_caller(void *context)
{
    struct tcp_table *table = context;
    struct udp_path from;
    int fd = tcp_port_accept(table->listener, &from);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)) {
        loop_unwatch(table->loop, table->listener);
        loop_after(table->loop, ACCEPT_PAUSE_MS, watch_listener, table);
    }
    if (fd < 0)
        return;
    struct tunnel_path path = {from.remote, from.port, .index = from.index,
                               .transport = TUNNEL_TCP_ACCEPTED};
    /* A connection through the mesh would put the underlay inside the overlay. A second one from
     * one port, to another of our addresses, could not be told from the first. */
    if (overlay_contains(&from.remote) || find(table, &path)) {
        counters_add(table->counters, COUNTER_TCP_REFUSED, 1);
        close(fd);
        return;
    }
    attach(add(table, &path), fd);
}

struct tcp_table *tcp_table_new(struct loop *loop, struct counters *counters,
                                const struct tcp_table_hooks *hooks)
{
    struct tcp_table *table = memory_zeroed(sizeof *table);
    *table = (struct tcp_table){loop, counters, *hooks, -1, -1, .input = pages_map(READ_SIZE)};
    TAILQ_INIT(&table->connections);
    return table;
}

void tcp_table_free(struct tcp_table *table)
{
    table->hooks.changed = NULL;
    tcp_table_listen(table, 0, 0, NULL);
    loop_cancel(table->loop, sweep, table);
    pages_unmap(table->input, READ_SIZE);
    free(table);
}

static void stop_listening(struct tcp_table *table)
{
    if (table->listener < 0)
        return;
    loop_unwatch(table->loop, table->listener);
    loop_cancel(table->loop, watch_listener, table);
    close(table->listener);
    table->listener = -1;
}

/* An accepted connection leaves by the routing rule for its port, and so ends with that port. */
bool tcp_table_listen(struct tcp_table *table, uint16_t port, unsigned tun, struct error *error)
{
    if (port && port == table->listen_port)
        return true;
    stop_listening(table);
    table->listen_port = 0;
    for (struct connection *each = TAILQ_FIRST(&table->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (!port || each->path.transport == TUNNEL_TCP_ACCEPTED)
            discard(table, each);
    }
    if (!port) {
        if (table->reserved >= 0)
            close(table->reserved);
        table->reserved = -1;
        table->dial_port = 0;
        return true;
    }
    if (table->reserved < 0 && (table->reserved = tcp_port_reserve(&table->dial_port)) < 0)
        return error_system(error, "cannot open a TCP port to dial from");
    if ((table->listener = tcp_port_listen(port)) < 0)
        return error_system(error, "cannot listen on TCP port %u", port);
    tcp_port_ignore_interface(table->listener, tun);
    table->listen_port = port;
    watch_listener(table);
    return true;
}

void tcp_table_ports(const struct tcp_table *table, uint16_t ports[2])
{
    ports[0] = table->listen_port;
    ports[1] = table->dial_port;
}

struct tcp_sender *tcp_table_find(const struct tcp_table *table, const struct tunnel_path *path)
{
    struct connection *connection = find(table, path);
    return connection && connection->open ? &connection->sender : NULL;
}

bool tcp_table_send(struct tcp_table *table, const struct tunnel_path *path, const uint8_t *bytes,
                    size_t size)
{
    struct connection *connection = find(table, path);
    if (path->transport == TUNNEL_TCP_DIALLED && table->dial_port) {
        int64_t now = clock_ms();
        connection = connection ? connection : add(table, path);
        connection->wanted_ms = now;
        dial_if_due(connection, now);
        if (!connection->asked_ms && size > IKE_FLAGS_AT &&
            !(bytes[IKE_FLAGS_AT] & IKE_FLAG_RESPONSE))
            connection->asked_ms = now;
    }
    if (!connection || !connection->open || !tcp_sender_queue(&connection->sender, bytes, size))
        return false;
    flush(connection);
    return true;
}
