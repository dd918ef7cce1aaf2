#include "services/mesh/dataplane/dataplane.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "lib/os/random.h"
#include "lib/os/sched.h"
#include "lib/os/wakeup.h"
#include "services/mesh/dataplane/batch.h"
#include "services/mesh/dataplane/narrow.h"
#include "services/mesh/dataplane/outlets.h"
#include "services/mesh/dataplane/vaes.h"
#include "services/mesh/dataplane/workers.h"

/* One thread at a time reads a source. That is a ninth of the work on full packets, and far more on
 * small ones. */
#define THREADS_PER_SOURCE 3
#define CONTROL_UNSENT ((size_t)2 * 1024 * 1024)

/* One core is left for the programs that make the traffic. */
static size_t choose_threads(void)
{
    size_t cores = sched_cpu_count();
    return cores <= 2 ? 1 : cores - 1 < WORKERS_MAX ? cores - 1 : WORKERS_MAX;
}

static bool open_parts(struct dataplane *plane, struct loop *loop,
                       const struct dataplane_setup *setup, struct error *error)
{
    size_t threads = choose_threads();
    size_t sources = (threads + THREADS_PER_SOURCE - 1) / THREADS_PER_SOURCE;
    if (!tun_open(&plane->tun, setup->interface, sources, error) ||
        !udp_open(&plane->port, setup->port, sources, error) ||
        !(plane->control = control_queue_open(loop, &setup->hooks, error)))
        return false;
    if ((plane->tx_shared.wakeup = wakeup_open()) < 0)
        return error_system(error, "cannot make a wakeup descriptor");
    tun_limit_gso_segments(&plane->tun, TX_UDP_BATCH_PACKETS);
    udp_limit_unsent(plane->port.sockets[0], CONTROL_UNSENT);
    for (size_t i = 0; i < plane->port.socket_count; i++)
        outlets_add_source(plane, plane->port.sockets[i], false);
    for (size_t i = 0; i < plane->tun.queue_count; i++)
        outlets_add_source(plane, plane->tun.queues[i], true);
    plane->merges_tcp = plane->tun.tcp_gso;
    plane->merges_udp = plane->tun.udp_gso;
    snprintf(plane->offloads, sizeof plane->offloads, "%s%s%s%s%s",
             plane->tun.tcp_gso ? ", TSO" : "", plane->tun.udp_gso ? ", USO" : "",
             plane->port.has_gso ? ", UDP GSO" : "", plane->port.has_gro ? ", UDP GRO" : "",
             vaes_available() ? ", libipsec-mb" : "");
    return (plane->workers = workers_start(plane, threads, error));
}

struct dataplane *dataplane_open(struct loop *loop, const struct dataplane_setup *setup,
                                 struct error *error)
{
    struct dataplane *plane = pages_map(sizeof *plane);
    plane->tx_shared = (struct tx_shared){.port = &plane->port,
                                          .counters = &plane->counters,
                                          .wakeup = -1,
                                          .pool = fq_codel_pool_new()};
    pthread_mutex_init(&plane->tx_shared.lock, NULL);
    pthread_mutex_init(&plane->pieces_lock, NULL);
    plane->loop = loop;
    outlets_open(plane);
    plane->memory = forward_memory_new();
    plane->batch = batch_new(plane, LOOP_THREAD);
    random_bytes(&plane->seed, sizeof plane->seed);
    if (open_parts(plane, loop, setup, error))
        return plane;
    dataplane_close(plane);
    return NULL;
}

void dataplane_close(struct dataplane *plane)
{
    if (!plane)
        return;
    workers_stop(plane->workers);
    for (size_t i = 0; i < TUNNELS_MAX; i++)
        tx_close(&plane->tunnels[i].tx);
    sa_table_clear(&plane->sa_table);
    forward_table_free(plane->table);
    outlets_close(plane);
    pthread_mutex_destroy(&plane->pieces_lock);
    wakeup_close(plane->tx_shared.wakeup);
    control_queue_close(plane->control);
    udp_close(&plane->port);
    tun_close(&plane->tun);
    batch_free(plane->batch);
    forward_memory_free(plane->memory);
    pthread_mutex_destroy(&plane->tx_shared.lock);
    fq_codel_pool_free(plane->tx_shared.pool);
    pages_unmap(plane, sizeof *plane);
}

const char *dataplane_interface(const struct dataplane *plane)
{
    return plane->tun.name;
}

const char *dataplane_offloads(const struct dataplane *plane)
{
    return plane->offloads[0] ? plane->offloads + strlen(", ") : "none";
}

void dataplane_set_table(struct dataplane *plane, struct forward_table *table)
{
    struct forward_table *old = plane->table;
    workers_pause(plane->workers);
    plane->table = table;
    workers_resume(plane->workers);
    forward_table_free(old);
}

void dataplane_child_add(struct dataplane *plane, unsigned tunnel, const struct tunnel_child *child)
{
    workers_pause(plane->workers);
    sa_table_add(&plane->sa_table, tunnel, child);
    workers_resume(plane->workers);
}

static struct sa_table_entry *find_child(struct dataplane *plane, unsigned tunnel, uint32_t spi_in)
{
    struct sa_table_entry *child = sa_table_find(&plane->sa_table, spi_in);
    return child && child->tunnel == tunnel ? child : NULL;
}

void dataplane_child_use(struct dataplane *plane, unsigned tunnel, uint32_t spi_in)
{
    workers_pause(plane->workers);
    plane->tunnels[tunnel].tx.child = find_child(plane, tunnel, spi_in);
    workers_resume(plane->workers);
}

void dataplane_child_remove(struct dataplane *plane, unsigned tunnel, uint32_t spi_in)
{
    struct tx *tx = &plane->tunnels[tunnel].tx;
    struct sa_table_entry *child = find_child(plane, tunnel, spi_in);
    if (!child)
        return;
    workers_pause(plane->workers);
    if (tx->child == child)
        tx->child = NULL;
    sa_table_remove(&plane->sa_table, child);
    workers_resume(plane->workers);
}

void dataplane_set_path(struct dataplane *plane, unsigned tunnel, const struct tunnel_path *path)
{
    struct tx *tx = &plane->tunnels[tunnel].tx;
    struct pmtu *pmtu = &plane->tunnels[tunnel].pmtu;
    pmtu_start(pmtu, path->remote.family, clock_ms());
    workers_pause(plane->workers);
    tx_set_path(tx, &plane->tx_shared, tunnel, path);
    tx_set_outlet(tx, outlets_find(plane, path));
    tx->mtu = path->transport == TUNNEL_UDP ? pmtu->mtu : TUNNEL_MTU;
    tx->copies_ecn = false;
    workers_resume(plane->workers);
}

bool dataplane_add_port(struct dataplane *plane, struct udp_port *port)
{
    return outlets_add_port(plane, port);
}

void dataplane_remove_port(struct dataplane *plane, uint16_t number)
{
    outlets_remove_port(plane, number);
}

bool dataplane_listen_tcp(struct dataplane *plane, uint16_t port, struct error *error)
{
    return tcp_table_listen(plane->tcp, port, plane->tun.index, error);
}

void dataplane_tcp_ports(const struct dataplane *plane, uint16_t ports[2])
{
    tcp_table_ports(plane->tcp, ports);
}

void dataplane_reset_traffic(struct dataplane *plane, unsigned tunnel)
{
    workers_pause(plane->workers);
    tx_reset(&plane->tunnels[tunnel].tx);
    plane->tunnels[tunnel].heard = (struct counters_traffic){0};
    plane->tunnels[tunnel].pmtu.mtu = TUNNEL_MTU;
    workers_resume(plane->workers);
}

void dataplane_send_datagram(struct dataplane *plane, const struct tunnel_path *path,
                             const uint8_t *bytes, size_t size)
{
    /* A connection that cannot be made is IKE's to report, and no dropped packet. */
    if (path->transport != TUNNEL_UDP) {
        tcp_table_send(plane->tcp, path, bytes, size);
        return;
    }
    const struct udp_port *port = outlets_find(plane, path).port;
    struct udp_sender sender;
    udp_sender_init(&sender, path);
    struct udp_sender_load load = {bytes, &(uint16_t){(uint16_t)size}, 1, NULL};
    if (port && size <= UDP_BATCH_BYTES)
        udp_sender_send(&sender, port, port->sockets[0], &load, &plane->counters, clock_ns());
    counters_add(&plane->counters, COUNTER_SEND_FAILED, load.count);
}

void dataplane_send_link(struct dataplane *plane, unsigned tunnel, const uint8_t *packet,
                         size_t size)
{
    struct tx *tx = &plane->tunnels[tunnel].tx;
    struct narrow_pieces pieces;
    if (!tx_admits(tx, packet, size, &plane->counters))
        return;
    if (size > tx->mtu) {
        narrow_split(packet, size, tx->mtu, tx->piece_id++, &pieces);
    } else {
        pieces.count = 1;
        pieces.size = size;
        memcpy(pieces.bytes[0], packet, size);
    }
    for (size_t i = 0; i < pieces.count; i++)
        tx_send_urgent(tx, LOOP_THREAD,
                       &(struct tx_packet){pieces.bytes[i], (uint32_t)pieces.size, 0}, clock_ns());
}

void dataplane_send_routed(struct dataplane *plane, const uint8_t *packet, size_t size)
{
    if (size > UINT16_MAX) {
        counters_add_drop(&plane->counters, FORWARD_TOO_BIG);
        return;
    }
    batch_begin(plane->batch, NULL);
    uint8_t *copy = memcpy(batch_alloc(plane->batch, size), packet, size);
    batch_forward(plane->batch, FORWARD_SERVICE, copy, size);
    batch_finish(plane->batch);
}

struct dataplane_traffic dataplane_traffic(struct dataplane *plane, unsigned tunnel)
{
    const struct counters_traffic *in = &plane->tunnels[tunnel].heard;
    const struct tx *tx = &plane->tunnels[tunnel].tx;
    struct dataplane_traffic traffic = {
        .packets_in = in->packets,
        .bytes_in = in->bytes,
        .heard_ms = in->last_ms,
        .packets_out = tx->sent.packets,
        .bytes_out = tx->sent.bytes,
        .sent_ms = tx->sent.last_ms,
    };
    if (tx->child)
        traffic.sequence = sa_table_highest_sequence(tx->child);
    return traffic;
}

void dataplane_each_counter(struct dataplane *plane,
                            void (*visit)(void *context, const char *name, bool dropped,
                                          uint64_t count),
                            void *context)
{
#define NAME(constant, name) name,
    static const char *const causes[] = {COUNTER_DROP_CAUSES(NAME)};
    static const char *const others[] = {COUNTER_OTHERS(NAME)};
#undef NAME
    uint64_t elsewhere[COUNTER_KINDS] = {[COUNTER_OVERRUN] = udp_overruns(&plane->port)};
    pthread_mutex_lock(&plane->tx_shared.lock);
    elsewhere[COUNTER_CONGESTED] = fq_codel_pool_dropped(plane->tx_shared.pool);
    pthread_mutex_unlock(&plane->tx_shared.lock);
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        visit(context, causes[i], true, plane->counters.counts[i] + elsewhere[i]);
    for (enum forward_drop drop = 0; drop < FORWARD_DROPS; drop++)
        visit(context, forward_drop_name(drop), true, plane->counters.forwarding[drop]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        visit(context, others[i], false, plane->counters.counts[COUNT_OF(causes) + i]);
}
