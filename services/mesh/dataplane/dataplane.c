#include "services/mesh/dataplane/dataplane.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "lib/os/process.h"
#include "services/mesh/dataplane/batch.h"
#include "services/mesh/dataplane/crew.h"
#include "services/mesh/dataplane/vaes.h"

/* One thread at a time reads a source. That is a ninth of the work on full packets, and far more on
 * small ones. */
#define THREADS_A_SOURCE 3
#define CONTROL_UNSENT ((size_t)2 * 1024 * 1024)

/* The programs whose traffic this is need a core too. */
static size_t choose_threads(void)
{
    size_t cores = machine_cpu_count();
    return cores <= 2 ? 1 : cores - 1 < CREW_MAX ? cores - 1 : CREW_MAX;
}

static void add_source(struct dataplane *plane, int fd, bool is_tun)
{
    struct parts_source *source = &plane->sources[plane->source_count++];
    source->fd = fd;
    source->is_tun = is_tun;
    pthread_mutex_init(&source->reading, NULL);
    turns_init(&source->turns);
}

static bool open_parts(struct dataplane *plane, struct loop *loop,
                       const struct dataplane_setup *setup, struct error *error)
{
    size_t threads = choose_threads();
    size_t sources = (threads + THREADS_A_SOURCE - 1) / THREADS_A_SOURCE;
    if (!tun_open(&plane->tun, setup->interface, sources, error) ||
        !udp_open(&plane->port, setup->port, sources, error) ||
        !(plane->inbox = inbox_open(loop, &setup->hooks, error)))
        return false;
    if ((plane->outlets.wakeup = wakeup_open()) < 0)
        return error_system(error, "cannot make a bell");
    tun_limit_gso_segments(&plane->tun, OUTLET_UDP_BATCH_PACKETS);
    udp_limit_unsent(plane->port.sockets[0], CONTROL_UNSENT);
    for (size_t i = 0; i < plane->port.socket_count; i++)
        add_source(plane, plane->port.sockets[i], false);
    for (size_t i = 0; i < plane->tun.queue_count; i++)
        add_source(plane, plane->tun.queues[i], true);
    plane->merges_tcp = plane->tun.tcp_gso;
    plane->merges_udp = plane->tun.udp_gso;
    snprintf(plane->offloads, sizeof plane->offloads, "%s%s%s%s%s",
             plane->tun.tcp_gso ? ", TSO" : "", plane->tun.udp_gso ? ", USO" : "",
             plane->port.has_gso ? ", UDP GSO" : "", plane->port.has_gro ? ", UDP GRO" : "",
             vaes_available() ? ", libipsec-mb" : "");
    return (plane->crew = crew_start(plane, threads, error));
}

struct dataplane *dataplane_open(struct loop *loop, const struct dataplane_setup *setup,
                                 struct error *error)
{
    struct dataplane *plane = pages_map(sizeof *plane);
    plane->outlets = (struct outlets){
        .port = &plane->port, .tally = &plane->tally, .wakeup = -1, .pool = backlog_pool_new()};
    pthread_mutex_init(&plane->outlets.lock, NULL);
    plane->memory = forward_memory_new();
    plane->batch = batch_new(plane, PARTS_LOOP_THREAD);
    process_random(&plane->seed, sizeof plane->seed);
    if (open_parts(plane, loop, setup, error))
        return plane;
    dataplane_close(plane);
    return NULL;
}

void dataplane_close(struct dataplane *plane)
{
    if (!plane)
        return;
    crew_stop(plane->crew);
    for (size_t i = 0; i < TUNNELS_MAX; i++)
        outlet_close(&plane->tunnels[i].outlet);
    keyring_clear(&plane->keyring);
    forward_table_free(plane->table);
    for (size_t i = 0; i < plane->source_count; i++) {
        turns_destroy(&plane->sources[i].turns);
        pthread_mutex_destroy(&plane->sources[i].reading);
    }
    if (plane->outlets.wakeup >= 0)
        close(plane->outlets.wakeup);
    inbox_close(plane->inbox);
    udp_close(&plane->port);
    tun_close(&plane->tun);
    batch_free(plane->batch);
    forward_memory_free(plane->memory);
    pthread_mutex_destroy(&plane->outlets.lock);
    backlog_pool_free(plane->outlets.pool);
    pages_unmap(plane, sizeof *plane);
}

const char *dataplane_offloads(const struct dataplane *plane)
{
    return plane->offloads[0] ? plane->offloads + strlen(", ") : "none";
}

void dataplane_set_table(struct dataplane *plane, struct forward_table *table)
{
    struct forward_table *old = plane->table;
    crew_pause(plane->crew);
    plane->table = table;
    crew_resume(plane->crew);
    forward_table_free(old);
}

void dataplane_child_add(struct dataplane *plane, unsigned tunnel, const struct tunnel_child *child)
{
    crew_pause(plane->crew);
    keyring_add(&plane->keyring, tunnel, child);
    crew_resume(plane->crew);
}

static struct keyring_child *find_child(struct dataplane *plane, unsigned tunnel, uint32_t spi_in)
{
    struct keyring_child *child = keyring_find(&plane->keyring, spi_in);
    return child && child->tunnel == tunnel ? child : NULL;
}

void dataplane_child_use(struct dataplane *plane, unsigned tunnel, uint32_t spi_in)
{
    crew_pause(plane->crew);
    plane->tunnels[tunnel].outlet.child = find_child(plane, tunnel, spi_in);
    crew_resume(plane->crew);
}

void dataplane_child_remove(struct dataplane *plane, unsigned tunnel, uint32_t spi_in)
{
    struct outlet *outlet = &plane->tunnels[tunnel].outlet;
    struct keyring_child *child = find_child(plane, tunnel, spi_in);
    if (!child)
        return;
    crew_pause(plane->crew);
    if (outlet->child == child)
        outlet->child = NULL;
    keyring_remove(&plane->keyring, child);
    crew_resume(plane->crew);
}

void dataplane_set_path(struct dataplane *plane, unsigned tunnel, const struct tunnel_path *path)
{
    crew_pause(plane->crew);
    outlet_set_path(&plane->tunnels[tunnel].outlet, &plane->outlets, tunnel, path);
    crew_resume(plane->crew);
}

void dataplane_reset_traffic(struct dataplane *plane, unsigned tunnel)
{
    crew_pause(plane->crew);
    outlet_reset(&plane->tunnels[tunnel].outlet);
    plane->tunnels[tunnel].heard = (struct tally_traffic){0};
    crew_resume(plane->crew);
}

void dataplane_send_datagram(struct dataplane *plane, const struct tunnel_path *path,
                             const uint8_t *bytes, size_t size)
{
    struct courier courier;
    courier_init(&courier, path);
    struct courier_load load = {bytes, &(uint16_t){(uint16_t)size}, 1};
    if (size <= UDP_BATCH_BYTES)
        courier_send(&courier, &plane->port, plane->port.sockets[0], &load, &plane->tally,
                     clock_ns());
    tally_add(&plane->tally, TALLY_SEND_FAILED, load.count);
}

void dataplane_send_link(struct dataplane *plane, unsigned tunnel, const uint8_t *packet,
                         size_t size)
{
    struct outlet *outlet = &plane->tunnels[tunnel].outlet;
    uint8_t copy[TUNNEL_MTU + ESP_TRAILER_MAX];
    if (!outlet_admits(outlet, packet, size, &plane->tally))
        return;
    memcpy(copy, packet, size);
    outlet_send_first(outlet, PARTS_LOOP_THREAD, &(struct outlet_packet){copy, (uint32_t)size, 0},
                      clock_ns());
}

void dataplane_send_routed(struct dataplane *plane, const uint8_t *packet, size_t size)
{
    if (size > UINT16_MAX) {
        tally_drop(&plane->tally, FORWARD_TOO_BIG);
        return;
    }
    batch_begin(plane->batch, NULL);
    uint8_t *copy = memcpy(batch_place(plane->batch, size), packet, size);
    batch_forward(plane->batch, FORWARD_SERVICE, copy, size);
    batch_finish(plane->batch);
}

struct dataplane_traffic dataplane_traffic(struct dataplane *plane, unsigned tunnel)
{
    const struct tally_traffic *in = &plane->tunnels[tunnel].heard;
    const struct outlet *outlet = &plane->tunnels[tunnel].outlet;
    struct dataplane_traffic traffic = {
        .packets_in = in->packets,
        .bytes_in = in->bytes,
        .heard_ms = in->last_ms,
        .packets_out = outlet->sent.packets,
        .bytes_out = outlet->sent.bytes,
        .sent_ms = outlet->sent.last_ms,
    };
    if (outlet->child)
        traffic.sequence = keyring_highest(outlet->child);
    return traffic;
}

void dataplane_each_counter(struct dataplane *plane,
                            void (*visit)(void *context, const char *name, bool dropped,
                                          uint64_t count),
                            void *context)
{
#define NAME(constant, name) name,
    static const char *const causes[] = {TALLY_DROP_CAUSES(NAME)};
    static const char *const others[] = {TALLY_OTHERS(NAME)};
#undef NAME
    uint64_t elsewhere[TALLY_KINDS] = {[TALLY_OVERRUN] = udp_overruns(&plane->port)};
    pthread_mutex_lock(&plane->outlets.lock);
    elsewhere[TALLY_CONGESTED] = backlog_pool_dropped(plane->outlets.pool);
    pthread_mutex_unlock(&plane->outlets.lock);
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        visit(context, causes[i], true, plane->tally.counts[i] + elsewhere[i]);
    for (enum forward_drop drop = 0; drop < FORWARD_DROPS; drop++)
        visit(context, forward_drop_name(drop), true, plane->tally.forwarding[drop]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        visit(context, others[i], false, plane->tally.counts[COUNT_OF(causes) + i]);
}
