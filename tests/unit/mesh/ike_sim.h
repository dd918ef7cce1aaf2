/* IKE instances on a simulated clock and network, each with a model of the daemon and the dataplane
 * around it. The includer defines ike_sim_check(claim). The seed decides all, even the keys. */
#pragma once

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/ike.h"
#include "services/mesh/ike/state.h"

#define IKE_SIM_NODES 3
#define IKE_SIM_PORT 13000
#define IKE_SIM_START 1000000
/* Where a datagram has the type of its first payload, and of its exchange. */
#define IKE_SIM_FIRST_AT (MARKER_SIZE + 16)
#define IKE_SIM_EXCHANGE_AT (MARKER_SIZE + 18)

struct net;

/* A node's tunnel to node n has the number n. */
struct link {
    struct tunnel_child children[IKE_CHILDREN_MAX];
    struct tunnel_child *sender;
    struct tunnel_path path;
    struct ike_traffic traffic;
    struct tunnel_path paths[IKE_PATHS_MAX]; /* tried each second while it is not up */
    size_t path_count;
    int64_t initiate_at;
    unsigned sent, delivered, rejected; /* packets of this end's */
    unsigned moves, changes;
};

struct node {
    struct net *net;
    struct ike *ike;
    EVP_PKEY *key;
    uint8_t public_key[OVERLAY_KEY_SIZE];
    struct address address;
    struct link links[IKE_SIM_NODES];
    int64_t wake;
    unsigned ticks, datagrams, keepalives, fragments;
    size_t largest;
};

struct packet {
    struct packet *next;
    int64_t arrives;
    struct node *from;
    struct address source;
    struct tunnel_path to;
    struct link *esp; /* the sender's link, for an ESP packet */
    struct tunnel_child child;
    size_t size;
    uint8_t bytes[];
};

struct net {
    struct node nodes[IKE_SIM_NODES];
    struct packet *packets; /* soonest first */
    int64_t now;
    unsigned loss, copies; /* in percent */
    unsigned delay, jitter;
    int64_t packet_every, packet_at; /* each link sends ESP this often; 0 for never */
    /* Sees each IKE datagram as it is sent, and may change it. False drops it. */
    bool (*tap)(struct net *net, struct packet *packet);
};

static uint64_t ike_sim_seed;
static bool ike_sim_hybrid; /* for new nodes, whatever this machine's OpenSSL has */

static inline uint32_t ike_sim_below(uint32_t bound)
{
    ike_sim_seed = ike_sim_seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((ike_sim_seed >> 32) % bound);
}

static inline void ike_sim_random(void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = ike_sim_below(1u << 24) >> 16;
}

static inline struct packet *ike_sim_copy(const struct packet *packet)
{
    return memcpy(memory_zeroed(sizeof *packet + packet->size), packet,
                  sizeof *packet + packet->size);
}

static inline void ike_sim_transmit(struct net *net, struct packet *packet)
{
    unsigned copies = ike_sim_below(100) < net->loss ? 0 : 1 + (ike_sim_below(100) < net->copies);
    while (copies--) {
        struct packet *copy = ike_sim_copy(packet), **place = &net->packets;
        copy->arrives = net->now + net->delay + ike_sim_below(net->jitter + 1);
        while (*place && (*place)->arrives <= copy->arrives)
            place = &(*place)->next;
        copy->next = *place;
        *place = copy;
    }
}

static inline void ike_sim_on_send(void *context, const struct tunnel_path *path,
                                   const uint8_t *bytes, size_t size)
{
    struct node *node = context;
    if (size == 1) {
        ike_sim_check(bytes[0] == 0xff);
        node->keepalives++;
        return;
    }
    ike_sim_check(size >= MARKER_SIZE + HEADER_SIZE && !memcmp(bytes, "\0\0\0", MARKER_SIZE));
    node->datagrams++;
    node->fragments += bytes[IKE_SIM_FIRST_AT] == PAYLOAD_SKF;
    node->largest = size > node->largest ? size : node->largest;
    if (path->local.family && !address_equal(&path->local, &node->address))
        return;
    struct packet *packet = memory_zeroed(sizeof *packet + size);
    *packet = (struct packet){.from = node, .source = node->address, .to = *path, .size = size};
    memcpy(packet->bytes, bytes, size);
    if (!node->net->tap || node->net->tap(node->net, packet))
        ike_sim_transmit(node->net, packet);
    free(packet);
}

static inline struct tunnel_child *ike_sim_child(struct link *link, uint32_t spi_in)
{
    for (size_t i = 0; i < IKE_CHILDREN_MAX; i++)
        if (link->children[i].spi_in == spi_in)
            return &link->children[i];
    return NULL;
}

static inline void ike_sim_on_add(void *context, unsigned tunnel, const struct tunnel_child *child)
{
    struct link *link = &((struct node *)context)->links[tunnel];
    struct tunnel_child *slot = ike_sim_child(link, 0);
    ike_sim_check(slot && !ike_sim_child(link, child->spi_in));
    *slot = *child;
}

static inline void ike_sim_on_use(void *context, unsigned tunnel, const struct tunnel_child *child)
{
    struct link *link = &((struct node *)context)->links[tunnel];
    link->sender = ike_sim_child(link, child->spi_in);
    link->traffic.sequence = 0;
    ike_sim_check(link->sender && link->path.port);
}

static inline void ike_sim_on_remove(void *context, unsigned tunnel, uint32_t spi_in)
{
    struct link *link = &((struct node *)context)->links[tunnel];
    struct tunnel_child *child = ike_sim_child(link, spi_in);
    ike_sim_check(child && spi_in);
    child->spi_in = 0;
    if (link->sender == child)
        link->sender = NULL;
}

static inline void ike_sim_on_moved(void *context, unsigned tunnel, const struct tunnel_path *path)
{
    struct link *link = &((struct node *)context)->links[tunnel];
    link->path = *path;
    link->moves++;
}

static inline void ike_sim_on_changed(void *context, unsigned tunnel)
{
    ((struct node *)context)->links[tunnel].changes++;
}

/* 192.0.2.host */
static inline struct tunnel_path ike_sim_path(uint8_t host)
{
    return (struct tunnel_path){.remote = {AF_INET, {192, 0, 2, host}}, .port = IKE_SIM_PORT};
}

static inline void ike_sim_add_peer(struct net *net, unsigned node, unsigned peer,
                                    const char *local_id, const char *remote_id)
{
    struct ike_peer known = {.local_id = local_id, .remote_id = remote_id};
    memcpy(known.key, net->nodes[peer].public_key, sizeof known.key);
    ike_add_peer(net->nodes[node].ike, peer, &known);
}

static inline void ike_sim_boot(struct net *net, unsigned n)
{
    struct node *node = &net->nodes[n];
    node->ike = ike_new(node->key, &(struct ike_hooks){ike_sim_on_send, ike_sim_on_add,
                                                       ike_sim_on_use, ike_sim_on_remove,
                                                       ike_sim_on_moved, ike_sim_on_changed, node});
    node->ike->random = ike_sim_random;
    node->ike->algorithms.hybrid = ike_sim_hybrid;
    node->wake = net->now;
    for (unsigned peer = 0; peer < IKE_SIM_NODES; peer++)
        if (peer != n)
            ike_sim_add_peer(net, n, peer, NULL, NULL);
}

/* Node n is at 192.0.2.(n + 1) and knows the others' keys. Nobody initiates yet. */
static inline struct net *ike_sim_new(uint64_t seed)
{
    struct net *net = memory_zeroed(sizeof *net);
    ike_sim_seed = seed * 0x9e3779b97f4a7c15u;
    net->now = IKE_SIM_START;
    net->delay = 10;
    for (unsigned n = 0; n < IKE_SIM_NODES; n++) {
        struct node *node = &net->nodes[n];
        uint8_t secret[32];
        size_t size = sizeof node->public_key;
        ike_sim_random(secret, sizeof secret);
        node->net = net;
        node->address = ike_sim_path(n + 1).remote;
        node->key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, sizeof secret);
        ike_sim_check(EVP_PKEY_get_raw_public_key(node->key, node->public_key, &size));
    }
    for (unsigned n = 0; n < IKE_SIM_NODES; n++)
        ike_sim_boot(net, n);
    return net;
}

static inline bool ike_sim_drop_all(struct net *net, struct packet *packet)
{
    return !net && !packet;
}

/* It starts again without a word to its peers. */
static inline void ike_sim_crash(struct net *net, unsigned n)
{
    bool (*tap)(struct net *, struct packet *) = net->tap;
    net->tap = ike_sim_drop_all;
    ike_free(net->nodes[n].ike);
    net->tap = tap;
    ike_sim_boot(net, n);
}

static inline void ike_sim_free(struct net *net)
{
    net->tap = NULL;
    for (unsigned n = 0; n < IKE_SIM_NODES; n++) {
        ike_free(net->nodes[n].ike);
        EVP_PKEY_free(net->nodes[n].key);
        for (unsigned peer = 0; peer < IKE_SIM_NODES; peer++)
            for (size_t i = 0; i < IKE_CHILDREN_MAX; i++)
                ike_sim_check(!net->nodes[n].links[peer].children[i].spi_in);
    }
    for (struct packet *packet; (packet = net->packets); free(packet))
        net->packets = packet->next;
    free(net);
}

/* From now on `node` tries to reach `peer` at that host too. */
static inline void ike_sim_initiate(struct net *net, unsigned node, unsigned peer, uint8_t host)
{
    struct link *link = &net->nodes[node].links[peer];
    link->paths[link->path_count++] = ike_sim_path(host);
    net->nodes[node].wake = net->now;
}

static inline struct ike_status ike_sim_status(const struct net *net, unsigned node, unsigned peer)
{
    return ike_status(net->nodes[node].ike, peer);
}

static inline void ike_sim_tick(struct node *node)
{
    int64_t now = node->net->now;
    for (unsigned peer = 0; peer < IKE_SIM_NODES; peer++)
        ike_note_traffic(node->ike, peer, &node->links[peer].traffic);
    node->wake = ike_tick(node->ike, now);
    node->ticks++;
    ike_sim_check(node->wake > now);
    for (unsigned peer = 0; peer < IKE_SIM_NODES; peer++) {
        struct link *link = &node->links[peer];
        enum ike_state state = ike_status(node->ike, peer).state;
        ike_sim_check((state != IKE_DOWN) == (link->sender != NULL));
        if (!link->path_count || state == IKE_UP)
            continue;
        if (link->initiate_at <= now) {
            link->initiate_at = now + 1000;
            ike_initiate(node->ike, peer, link->paths, link->path_count, now);
            node->wake = ike_tick(node->ike, now);
        }
        node->wake = link->initiate_at < node->wake ? link->initiate_at : node->wake;
    }
}

static inline void ike_sim_send_packet(struct node *node, struct link *link)
{
    if (!link->sender)
        return;
    link->sent++;
    link->traffic.sent = node->net->now;
    if (!link->path.local.family || address_equal(&link->path.local, &node->address))
        ike_sim_transmit(node->net, &(struct packet){.from = node,
                                                     .source = node->address,
                                                     .to = link->path,
                                                     .esp = link,
                                                     .child = *link->sender});
}

static inline void ike_sim_take_packet(struct node *node, const struct packet *packet)
{
    struct link *link = &node->links[packet->from - node->net->nodes];
    const struct tunnel_child *child = ike_sim_child(link, packet->child.spi_out);
    if (!child) {
        packet->esp->rejected++;
        return;
    }
    ike_sim_check(child->cipher == packet->child.cipher &&
                  !memcmp(child->key_in, packet->child.key_out, TUNNEL_KEY_SIZE) &&
                  memcmp(child->key_in, child->key_out, TUNNEL_KEY_SIZE));
    packet->esp->delivered++;
    link->traffic.heard = node->net->now;
}

static inline void ike_sim_deliver(struct net *net, const struct packet *packet)
{
    for (struct node *node = net->nodes; node < net->nodes + IKE_SIM_NODES; node++) {
        if (!address_equal(&node->address, &packet->to.remote))
            continue;
        if (packet->esp) {
            ike_sim_take_packet(node, packet);
            continue;
        }
        struct tunnel_path path = {packet->source, IKE_SIM_PORT, .local = node->address};
        ike_receive(node->ike, &path, packet->bytes, packet->size, net->now);
        ike_sim_tick(node);
    }
}

/* Does all that is due now, and returns when the next thing is. */
static inline int64_t ike_sim_step(struct net *net)
{
    for (struct packet *packet; (packet = net->packets) && packet->arrives <= net->now;
         free(packet)) {
        net->packets = packet->next;
        ike_sim_deliver(net, packet);
    }
    bool sending = net->packet_every && net->packet_at <= net->now;
    if (sending)
        net->packet_at = net->now + net->packet_every;
    int64_t next = net->packet_every ? net->packet_at : INT64_MAX;
    for (struct node *node = net->nodes; node < net->nodes + IKE_SIM_NODES; node++) {
        if (node->wake <= net->now)
            ike_sim_tick(node);
        for (unsigned peer = 0; sending && peer < IKE_SIM_NODES; peer++)
            ike_sim_send_packet(node, &node->links[peer]);
        next = node->wake < next ? node->wake : next;
    }
    return net->packets && net->packets->arrives < next ? net->packets->arrives : next;
}

static inline void ike_sim_run(struct net *net, int64_t ms)
{
    int64_t end = net->now + ms;
    for (int64_t next; (next = ike_sim_step(net)) <= end;)
        net->now = next;
    net->now = end;
}

static inline struct ike_peer_state *ike_sim_peer(const struct net *net, unsigned node,
                                                  unsigned peer)
{
    return net->nodes[node].ike->peers[peer];
}

/* Whether each of the two holds one SA and one child and nothing else, and these are the same. */
static inline bool ike_sim_one_session(struct net *net, unsigned a, unsigned b)
{
    struct sa *sas[2];
    struct tunnel_child *senders[2];
    for (unsigned i = 0; i < 2; i++) {
        unsigned node = i ? b : a, peer = i ? a : b, children = 0;
        struct link *link = &net->nodes[node].links[peer];
        for (size_t slot = 0; slot < IKE_CHILDREN_MAX; slot++)
            children += link->children[slot].spi_in != 0;
        sas[i] = TAILQ_FIRST(&ike_sim_peer(net, node, peer)->sas);
        senders[i] = link->sender;
        if (ike_sim_status(net, node, peer).state != IKE_UP || children != 1 ||
            TAILQ_NEXT(sas[i], link))
            return false;
    }
    return sas[0]->spi_i == sas[1]->spi_i && sas[0]->spi_r == sas[1]->spi_r &&
           !memcmp(sas[0]->sk_d, sas[1]->sk_d, PRF_SIZE_MAX) &&
           senders[0]->spi_out == senders[1]->spi_in && senders[1]->spi_out == senders[0]->spi_in &&
           !memcmp(senders[0]->key_out, senders[1]->key_in, TUNNEL_KEY_SIZE) &&
           !memcmp(senders[1]->key_out, senders[0]->key_in, TUNNEL_KEY_SIZE);
}
