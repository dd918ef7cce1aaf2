/* The TCP connections that carry IKE and ESP (RFC 9329): dialling, accepting, reading and closing.
 * All of that is for the loop's thread. Workers only write, through a tunnel's struct tcp_sender.
 */
#pragma once

#include "lib/base/cursor.h"
#include "lib/os/loop.h"
#include "services/mesh/dataplane/tcp_sender.h"

/* A connection that no tunnel uses is a stranger's, for all that this end knows. */
#define TCP_TABLE_UNUSED_MAX 128        /* accepted, and again dialled */
#define TCP_TABLE_UNUSED_PER_ADDRESS 16 /* an IPv4 address, or an IPv6 /56 */
#define TCP_TABLE_UNUSED_MS 15000
#define TCP_TABLE_UNPROVEN_BYTES ((size_t)64 * 1024) /* in a row, with no authentic ESP */

struct tcp_table;

struct tcp_table_hooks {
    /* Around the messages of one read. */
    void (*begin)(void *context);
    void (*end)(void *context);
    /* Returns whether it was authentic ESP. */
    bool (*message)(void *context, const struct tunnel_path *path, struct cursor message);
    /* Whether a tunnel that has keys takes this path. */
    bool (*is_used)(void *context, const struct tunnel_path *path);
    /* tcp_table_find has another answer for this path. The old sender lasts until it returns. */
    void (*changed)(void *context, const struct tunnel_path *path);
    void *context;
};

struct tcp_table *tcp_table_new(struct loop *loop, struct counters *counters,
                                const struct tcp_table_hooks *hooks);
/* Calls no hook. */
void tcp_table_free(struct tcp_table *table);

/* Listens there from now on, and may dial. 0 stops both and ends every connection. After a failure
 * it can still dial. `tun` is the index of the mesh's own interface. */
bool tcp_table_listen(struct tcp_table *table, uint16_t port, unsigned tun, struct error *error);
/* The port that it listens on, and the one that it dials from. Each is 0 if there is none. */
void tcp_table_ports(const struct tcp_table *table, uint16_t ports[2]);

/* NULL unless the path has a connection. */
struct tcp_sender *tcp_table_find(const struct tcp_table *table, const struct tunnel_path *path);
/* Sends an IKE message. For TUNNEL_TCP_DIALLED it connects first, if need be. */
bool tcp_table_send(struct tcp_table *table, const struct tunnel_path *path, const uint8_t *bytes,
                    size_t size);
