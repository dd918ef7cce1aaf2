/* Two nodes behind simulated NATs and a relay on the internet, on a simulated clock. */
#pragma once

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/nat/constants.h"
#include "services/mesh/nat/datagram.h"
#include "services/mesh/nat/nat.h"

#define SIM_PORT 13000
#define SIM_FIRST_PORT 62000
#define SIM_DELAY_MS 10

enum {
    LEFT,
    RIGHT,
    RELAY,
    SIM_NODES
}; /* also each node's number for the tunnel to that node */

struct sim_mapping {
    uint16_t inside, outside;
    struct nat_endpoint remote;
};

struct sim_node {
    struct sim *sim;
    unsigned number;
    EVP_PKEY *key;
    uint8_t public_key[OVERLAY_KEY_SIZE];
    struct nat *nat;
    struct address inside, outside;
    bool random, ports_open;
    struct buffer mappings; /* of struct sim_mapping */
    struct tunnel_path dialled;
    int64_t dialled_at;
    size_t strays; /* datagrams to addresses that are nobody's here */
};

struct sim_packet {
    int64_t at;
    unsigned from, to;
    bool is_signal, routed;
    struct nat_endpoint source;
    uint16_t port;
    size_t size;
    uint8_t bytes[SIGNAL_SIZE_MAX];
};

struct sim {
    struct sim_node nodes[SIM_NODES];
    struct buffer packets; /* of struct sim_packet, in the order of arrival */
    size_t delivered;
    int64_t now;
    uint64_t seed;
    unsigned loss;        /* percent */
    bool mute[SIM_NODES]; /* that node's signals are lost */
};

static inline uint32_t sim_random(struct sim *sim)
{
    sim->seed = sim->seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(sim->seed >> 33);
}

static inline void sim_queue(struct sim *sim, struct sim_packet packet, const uint8_t *bytes)
{
    packet.at = sim->now + SIM_DELAY_MS;
    memcpy(packet.bytes, bytes, packet.size);
    if (sim_random(sim) % 100 >= sim->loss)
        buffer_add(&sim->packets, &packet, sizeof packet);
}

/* By its inside port, or if that is 0 by its outside one. */
static inline const struct sim_mapping *sim_find(const struct sim_node *node, uint16_t inside,
                                                 uint16_t outside, struct nat_endpoint remote)
{
    const struct sim_mapping *all = (const void *)node->mappings.data;
    for (size_t i = 0; i < node->mappings.size / sizeof *all; i++) {
        if ((inside ? all[i].inside == inside : all[i].outside == outside) &&
            all[i].remote.port == remote.port &&
            address_equal(&all[i].remote.address, &remote.address))
            return &all[i];
    }
    return NULL;
}

static inline uint16_t sim_map(struct sim_node *node, uint16_t inside, struct nat_endpoint remote)
{
    const struct sim_mapping *known = sim_find(node, inside, 0, remote);
    if (known)
        return known->outside;
    uint16_t outside = node->random ? (uint16_t)(1024 + sim_random(node->sim) % 64512) : inside;
    buffer_add(&node->mappings, &(struct sim_mapping){inside, outside, remote},
               sizeof(struct sim_mapping));
    return outside;
}

static inline void sim_on_signal(void *context, unsigned tunnel, bool routed, const uint8_t *bytes,
                                 size_t size)
{
    struct sim_node *node = context;
    if (!node->sim->mute[node->number])
        sim_queue(node->sim,
                  (struct sim_packet){0, node->number, tunnel, true, routed, .size = size}, bytes);
}

static inline void sim_on_probe(void *context, const struct tunnel_path *path, unsigned hops,
                                const uint8_t *bytes, size_t size)
{
    struct sim_node *node = context;
    unsigned to = 0;
    while (to < SIM_NODES && !address_equal(&node->sim->nodes[to].outside, &path->remote))
        to++;
    if (to == SIM_NODES) {
        node->strays += !address_is_private(&path->remote);
        return;
    }
    uint16_t port = sim_map(node, path->local_port ? path->local_port : SIM_PORT,
                            (struct nat_endpoint){path->remote, path->port});
    if (hops)
        return;
    sim_queue(node->sim,
              (struct sim_packet){.from = node->number,
                                  .to = to,
                                  .source = {node->outside, port},
                                  .port = path->port,
                                  .size = size},
              bytes);
}

static inline size_t sim_own_endpoints(void *context, struct nat_endpoint *out)
{
    *out = (struct nat_endpoint){((struct sim_node *)context)->inside, SIM_PORT};
    return 1;
}

static inline size_t sim_known_paths(void *context, unsigned tunnel, struct tunnel_path *out)
{
    (void)context, (void)tunnel, (void)out;
    return 0;
}

static inline bool sim_is_own(void *context, const struct address *address)
{
    return address_equal(&((struct sim_node *)context)->inside, address);
}

static inline enum nat_rank sim_rank(void *context, const struct tunnel_path *path)
{
    (void)context;
    return address_is_loopback(&path->remote) ? NAT_RANK_FORBIDDEN : NAT_RANK_PUBLIC;
}

static inline uint16_t sim_open_ports(void *context)
{
    ((struct sim_node *)context)->ports_open = true;
    return SIM_FIRST_PORT;
}

static inline bool sim_keep_port(void *context, uint16_t number)
{
    return ((struct sim_node *)context)->ports_open && number >= SIM_FIRST_PORT;
}

static inline void sim_close_ports(void *context)
{
    ((struct sim_node *)context)->ports_open = false;
}

static inline void sim_on_dial(void *context, unsigned tunnel, const struct tunnel_path *path)
{
    struct sim_node *node = context;
    (void)tunnel;
    node->dialled = *path;
    node->dialled_at = node->dialled_at ? node->dialled_at : node->sim->now;
}

static inline void sim_note(struct sim *sim, unsigned node, unsigned other, struct nat_endpoint at)
{
    struct nat_tunnel tunnel = {.up = at.port != 0,
                                .sessions = at.port != 0,
                                .path = {at.address, .port = at.port},
                                .via = at.port ? TUNNELS_MAX : RELAY};
    nat_note_tunnel(sim->nodes[node].nat, other, &tunnel, sim->now);
}

/* Each node has a tunnel to the relay, and a route to the other through it. */
static inline void sim_start(struct sim *sim, bool left_random, bool right_random, uint64_t seed)
{
    *sim = (struct sim){.now = 1000000, .seed = seed};
    for (unsigned i = 0; i < SIM_NODES; i++) {
        struct sim_node *node = &sim->nodes[i];
        uint8_t secret[32] = {(uint8_t)i, (uint8_t)seed};
        *node = (struct sim_node){
            sim, i, EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, sizeof secret),
            .outside = {AF_INET, {203, 0, 113, (uint8_t)(1 + i)}},
            .random = i == LEFT ? left_random : i == RIGHT && right_random};
        node->inside =
            i == RELAY ? node->outside : (struct address){AF_INET, {192, 168, (uint8_t)i, 2}};
        EVP_PKEY_get_raw_public_key(node->key, node->public_key, &(size_t){OVERLAY_KEY_SIZE});
        node->nat = nat_new(node->key, SIM_PORT, 1,
                            &(struct nat_hooks){sim_on_signal, sim_on_probe, sim_own_endpoints,
                                                sim_known_paths, sim_is_own, sim_rank,
                                                sim_open_ports, sim_keep_port, sim_close_ports,
                                                sim_on_dial, sim_on_dial, node});
        nat_configure(node->nat, true, NAT_RANK_PUBLIC, sim->now);
    }
    for (unsigned i = 0; i < SIM_NODES * SIM_NODES; i++) {
        if (i / SIM_NODES != i % SIM_NODES)
            nat_add_peer(sim->nodes[i / SIM_NODES].nat, i % SIM_NODES,
                         sim->nodes[i % SIM_NODES].public_key);
    }
    struct nat_endpoint relay = {sim->nodes[RELAY].outside, SIM_PORT};
    for (unsigned i = LEFT; i <= RIGHT; i++) {
        struct sim_node *node = &sim->nodes[i];
        sim_note(sim, i, RELAY, relay);
        sim_note(sim, RELAY, i,
                 (struct nat_endpoint){node->outside, sim_map(node, SIM_PORT, relay)});
        sim_note(sim, i, LEFT + RIGHT - i, (struct nat_endpoint){0});
    }
}

static inline void sim_deliver(struct sim *sim, const struct sim_packet *packet)
{
    struct sim_node *node = &sim->nodes[packet->to];
    struct cursor bytes = cursor_over(packet->bytes, packet->size);
    if (packet->is_signal) {
        nat_receive_signal(node->nat, packet->from, packet->routed, bytes, sim->now);
        return;
    }
    const struct sim_mapping *mapping = sim_find(node, 0, packet->port, packet->source);
    if (!mapping)
        return;
    struct tunnel_path path = {packet->source.address, packet->source.port, node->inside,
                               .local_port = mapping->inside == SIM_PORT ? 0 : mapping->inside};
    nat_receive_datagram(node->nat, &path, bytes, sim->now);
}

/* Time moves only to the deadlines that the nodes ask for, so one that is forgotten shows. */
static inline void sim_run(struct sim *sim, int64_t ms)
{
    for (int64_t end = sim->now + ms; sim->now < end;) {
        int64_t next = end;
        for (unsigned i = 0; i < SIM_NODES; i++) {
            int64_t wake = nat_tick(sim->nodes[i].nat, sim->now);
            next = wake < next ? wake : next;
        }
        struct sim_packet packet = {.at = INT64_MAX};
        if (sim->delivered < sim->packets.size)
            memcpy(&packet, sim->packets.data + sim->delivered, sizeof packet);
        sim->now = packet.at < next ? packet.at : next;
        if (packet.at > sim->now)
            continue;
        sim->delivered += sizeof packet;
        sim_deliver(sim, &packet);
    }
}

static inline void sim_stop(struct sim *sim)
{
    for (unsigned i = 0; i < SIM_NODES; i++) {
        nat_free(sim->nodes[i].nat);
        EVP_PKEY_free(sim->nodes[i].key);
        buffer_free(&sim->nodes[i].mappings);
    }
    buffer_free(&sim->packets);
}

static inline uint64_t sim_node_id(const struct sim *sim, unsigned node)
{
    struct subnet prefix = overlay_prefix(sim->nodes[node].public_key);
    struct cursor bytes = cursor_over(prefix.address.bytes, 8);
    return cursor_number(&bytes, 8);
}

/* A signal that `to` takes to be from `from`, signed if need be by `signer`. */
static inline void sim_inject(struct sim *sim, unsigned from, unsigned to, unsigned signer,
                              const struct signal *signal)
{
    struct buffer bytes = {0};
    signal_write(signal, sim->nodes[signer].key, &bytes);
    nat_receive_signal(sim->nodes[to].nat, from, signal_is_signed(signal->type),
                       cursor_over(bytes.data, bytes.size), sim->now);
    buffer_free(&bytes);
}
