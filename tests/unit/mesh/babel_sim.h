/* A network of real Babel instances on a virtual clock. Every run fails on a forwarding loop, which
 * is looked for after each change of any node's routes. Node n reaches node m by tunnel m. */
#pragma once

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/babel/babel.h"
#include "services/mesh/babel/tuning.h"
#include "tests/unit/unit.h"

#define SIM_NODES_MAX 200
#define NOWHERE (-1)

/* One direction of a link, and the tunnel at its near end. */
struct sim_way {
    int64_t delay, jitter; /* no delay: no link */
    int64_t queue;         /* more delay, from a transfer */
    unsigned loss;         /* percent */
    unsigned keys;         /* packets pass only between ends that have the same; 0 while down */
    int64_t last_arrival;
    uint64_t bytes;
};

struct sim_node {
    struct sim *sim;
    int number;
    struct babel *babel; /* NULL while it is down */
    bool changed;
    int64_t tick_at;
    int next[SIM_NODES_MAX];
    struct sim_way ways[SIM_NODES_MAX];
};

struct sim_event {
    int64_t time;
    enum {
        SIM_TICK,
        SIM_PACKET,
        SIM_TUNNEL
    } kind;
    int node, from;
    unsigned keys;
    uint8_t *packet;
    size_t size;
};

struct sim {
    int64_t now;
    uint64_t seed;
    int count;
    unsigned keys;
    struct sim_node *nodes;
    struct sim_event *events; /* a binary heap */
    size_t event_count, event_room;
    uint64_t bytes, packets, changes;
    int64_t changed_at;
};

static inline void sim_schedule(struct sim *sim, struct sim_event event)
{
    if (sim->event_count == sim->event_room) {
        sim->event_room = 2 * sim->event_room + 64;
        sim->events = memory_resize(sim->events, sim->event_room, sizeof event);
    }
    size_t at = sim->event_count++;
    for (; at && sim->events[(at - 1) / 2].time > event.time; at = (at - 1) / 2)
        sim->events[at] = sim->events[(at - 1) / 2];
    sim->events[at] = event;
}

static inline struct sim_event sim_next_event(struct sim *sim)
{
    struct sim_event first = sim->events[0], last = sim->events[--sim->event_count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < sim->event_count; at = child) {
        child +=
            child + 1 < sim->event_count && sim->events[child + 1].time < sim->events[child].time;
        if (sim->events[child].time >= last.time)
            break;
        sim->events[at] = sim->events[child];
    }
    sim->events[at] = last;
    return first;
}

static inline void sim_on_send(void *context, unsigned tunnel, const uint8_t *packet, size_t size)
{
    struct sim_node *node = context;
    struct sim *sim = node->sim;
    struct sim_way *way = &node->ways[tunnel];
    assert_in_range(size, 1, TUNNEL_MTU);
    sim->bytes += size;
    sim->packets++;
    if (unit_random(&sim->seed, 100) < way->loss)
        return;
    int64_t delay = way->delay + way->queue - way->jitter +
                    unit_random(&sim->seed, (uint32_t)(2 * way->jitter + 1));
    way->last_arrival = later(way->last_arrival + 1, sim->now + delay);
    sim_schedule(sim,
                 (struct sim_event){way->last_arrival, SIM_PACKET, (int)tunnel, node->number,
                                    way->keys, memcpy(memory_zeroed(size), packet, size), size});
}

static inline void sim_on_change(void *context)
{
    ((struct sim_node *)context)->changed = true;
}

static inline struct subnet sim_prefix(int node)
{
    return (struct subnet){{AF_INET6, {0xfd, 0xf4, (uint8_t)node, 0x5a, 0xa5, 1, 2, 3}}, 64};
}

static inline void sim_note_route(void *context, const struct babel_route *route)
{
    if (route->selected && route->own)
        ((int *)context)[route->prefix.to.address.bytes[2]] = (int)route->tunnel;
}

/* Where a packet goes next. Loss does not count, so a loop over a cut link is a loop too. */
static inline int sim_hop(const struct sim *sim, int from, int to)
{
    int next = sim->nodes[from].next[to];
    return next != NOWHERE && sim->nodes[from].ways[next].keys == sim->nodes[next].ways[from].keys
               ? next
               : NOWHERE;
}

static inline void sim_check_loop(const struct sim *sim, int from, int to)
{
    for (int at = from, hops = 0; at != NOWHERE && at != to; at = sim_hop(sim, at, to)) {
        if (hops++ > sim->count)
            fail_msg("a loop from %d to %d at %.3f s", from, to, (double)sim->now / SECONDS);
    }
}

static inline void sim_read_routes(struct sim *sim, struct sim_node *node)
{
    int next[SIM_NODES_MAX];
    if (!node->changed)
        return;
    node->changed = false;
    for (int to = 0; to < sim->count; to++)
        next[to] = NOWHERE;
    if (node->babel)
        babel_each_route(node->babel, sim_note_route, next);
    for (int to = 0; to < sim->count; to++) {
        if (next[to] == node->next[to])
            continue;
        node->next[to] = next[to];
        sim->changes++;
        sim->changed_at = sim->now;
        sim_check_loop(sim, node->number, to);
    }
}

static inline void sim_tick(struct sim *sim, struct sim_node *node)
{
    sim_read_routes(sim, node);
    int64_t due = babel_tick(node->babel, sim->now);
    assert_true(due > sim->now);
    if (due < node->tick_at || node->tick_at <= sim->now) {
        node->tick_at = due;
        sim_schedule(sim, (struct sim_event){.time = due, .kind = SIM_TICK, .node = node->number});
    }
    sim_read_routes(sim, node);
}

static inline void sim_handle(struct sim *sim, const struct sim_event *event)
{
    struct sim_node *node = &sim->nodes[event->node];
    if (!node->babel || (event->kind == SIM_TICK && event->time != node->tick_at))
        return;
    if (event->kind == SIM_TUNNEL && event->keys > node->ways[event->from].keys) {
        node->ways[event->from].keys = event->keys;
        babel_link_up(node->babel, event->from, sim->now);
    } else if (event->kind == SIM_PACKET && event->keys == node->ways[event->from].keys) {
        babel_receive(node->babel, event->from, event->packet, event->size, sim->now, sim->now);
    }
    sim_tick(sim, node);
}

static inline void sim_run(struct sim *sim, int64_t time)
{
    int64_t end = sim->now + time;
    while (sim->event_count && sim->events[0].time <= end) {
        struct sim_event event = sim_next_event(sim);
        sim->now = event.time;
        sim_handle(sim, &event);
        free(event.packet);
    }
    sim->now = end;
}

/* As with IKE, `b` has the new tunnel half a round trip before `a`. */
static inline void sim_connect(struct sim *sim, int a, int b)
{
    struct sim_event up = {sim->now, SIM_TUNNEL, b, a, ++sim->keys, NULL, 0};
    sim_schedule(sim, up);
    sim_schedule(sim, (struct sim_event){sim->now + sim->nodes[b].ways[a].delay, SIM_TUNNEL, a, b,
                                         up.keys, NULL, 0});
}

static inline void sim_relay(struct sim *sim, int number, bool relay)
{
    struct babel_origin own = {.prefix.to = sim_prefix(number), .own = true};
    babel_originate(sim->nodes[number].babel, &own, 1, relay, sim->now);
    sim_tick(sim, &sim->nodes[number]);
}

static inline void sim_start(struct sim *sim, int number)
{
    struct sim_node *node = &sim->nodes[number];
    struct subnet prefix = sim_prefix(number);
    node->babel = babel_new(&prefix.address, unit_random(&sim->seed, UINT32_MAX),
                            &(struct babel_hooks){sim_on_send, sim_on_change, node}, sim->now);
    sim_relay(sim, number, true);
    for (int other = 0; other < sim->count; other++) {
        if (node->ways[other].delay && sim->nodes[other].babel)
            sim_connect(sim, number, other);
    }
}

/* After a crash no one hears its last retraction. */
static inline void sim_stop(struct sim *sim, int number, bool crash)
{
    struct sim_node *node = &sim->nodes[number];
    for (int other = 0; other < sim->count && crash; other++)
        node->ways[other].keys = UINT32_MAX;
    babel_free(node->babel);
    for (int other = 0; other < sim->count; other++)
        node->ways[other].keys = 0;
    node->babel = NULL;
    node->changed = true;
    sim_read_routes(sim, node);
}

/* The clock starts shortly before timestamps wrap around. */
static inline struct sim *sim_new(int count, uint64_t seed)
{
    struct sim *sim = memory_zeroed(sizeof *sim);
    *sim = (struct sim){.now = UINT32_MAX - 7 * SECONDS, .seed = seed, .count = count};
    sim->nodes = memory_zeroed(count * sizeof *sim->nodes);
    for (int n = 0; n < count; n++) {
        sim->nodes[n].sim = sim;
        sim->nodes[n].number = n;
        for (int to = 0; to < count; to++)
            sim->nodes[n].next[to] = NOWHERE;
    }
    return sim;
}

static inline void sim_free(struct sim *sim)
{
    for (int n = 0; n < sim->count; n++)
        babel_free(sim->nodes[n].babel);
    for (size_t i = 0; i < sim->event_count; i++)
        free(sim->events[i].packet);
    free(sim->events);
    free(sim->nodes);
    free(sim);
}

/* Makes or changes a link. The jitter is that of each direction, either side of the delay. */
static inline void sim_link(struct sim *sim, int a, int b, int64_t rtt, int64_t jitter)
{
    sim->nodes[a].ways[b].delay = sim->nodes[b].ways[a].delay = rtt / 2;
    sim->nodes[a].ways[b].jitter = sim->nodes[b].ways[a].jitter = jitter;
}

static inline void sim_lose(struct sim *sim, int a, int b, unsigned percent)
{
    sim->nodes[a].ways[b].loss = sim->nodes[b].ways[a].loss = percent;
}

/* The round trip along the routes, or -1 if packets do not arrive. */
static inline int64_t sim_path(const struct sim *sim, int from, int to, int *hops)
{
    int64_t rtt = 0;
    *hops = 0;
    for (int next; from != to; from = next, ++*hops) {
        next = sim_hop(sim, from, to);
        if (next == NOWHERE || sim->nodes[from].ways[next].loss == 100)
            return -1;
        rtt += 2 * sim->nodes[from].ways[next].delay;
    }
    return rtt;
}
