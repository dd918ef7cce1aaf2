/* IKE engines on a simulated clock and network, each with a model of the daemon and the dataplane
 * around it. The includer defines ikenet_check(claim). The seed decides all, even the keys. */
#pragma once

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/state.h"

#define IKENET_NODES 3
#define IKENET_PORT 13000
#define IKENET_START 1000000
/* Where a datagram has the type of its first payload, and of its exchange. */
#define IKENET_FIRST_AT (MARKER_SIZE + 16)
#define IKENET_EXCHANGE_AT (MARKER_SIZE + 18)

struct net;

/* A node's tunnel to node n has the number n. */
struct link {
    struct tunnel_child children[IKE_CHILDREN_MAX];
    struct tunnel_child *sender;
    struct tunnel_path path;
    struct ike_traffic traffic;
    struct tunnel_path dials[IKE_PATHS_MAX]; /* dialled each second while it is not up */
    size_t dial_count;
    int64_t dial_at;
    unsigned sent, delivered, rejected; /* packets of this end's */
    unsigned moves, changes;
};

struct node {
    struct net *net;
    struct ike *ike;
    EVP_PKEY *key;
    uint8_t public_key[OVERLAY_KEY_SIZE];
    struct address address;
    struct link links[IKENET_NODES];
    int64_t wake;
    unsigned ticks, datagrams, keepalives, fragments;
    size_t largest;
};

struct flight {
    struct flight *next;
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
    struct node nodes[IKENET_NODES];
    struct flight *flights; /* soonest first */
    int64_t now;
    unsigned loss, copies; /* in percent */
    unsigned delay, jitter;
    int64_t packet_every, packet_at; /* each link sends ESP this often; 0 for never */
    /* Sees each IKE datagram as it is sent, and may change it. False drops it. */
    bool (*tap)(struct net *net, struct flight *flight);
};

static uint64_t ikenet_seed;

static inline uint32_t ikenet_below(uint32_t bound)
{
    ikenet_seed = ikenet_seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((ikenet_seed >> 32) % bound);
}

static inline void ikenet_random(void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = ikenet_below(1u << 24) >> 16;
}

static inline struct flight *ikenet_copy(const struct flight *flight)
{
    return memcpy(memory_zeroed(sizeof *flight + flight->size), flight,
                  sizeof *flight + flight->size);
}

static inline void ikenet_launch(struct net *net, struct flight *flight)
{
    unsigned copies = ikenet_below(100) < net->loss ? 0 : 1 + (ikenet_below(100) < net->copies);
    while (copies--) {
        struct flight *copy = ikenet_copy(flight), **place = &net->flights;
        copy->arrives = net->now + net->delay + ikenet_below(net->jitter + 1);
        while (*place && (*place)->arrives <= copy->arrives)
            place = &(*place)->next;
        copy->next = *place;
        *place = copy;
    }
}

static inline void ikenet_on_send(void *context, const struct tunnel_path *path,
                                  const uint8_t *bytes, size_t size)
{
    struct node *node = context;
    if (size == 1) {
        ikenet_check(bytes[0] == 0xff);
        node->keepalives++;
        return;
    }
    ikenet_check(size >= MARKER_SIZE + HEADER_SIZE && !memcmp(bytes, "\0\0\0", MARKER_SIZE));
    node->datagrams++;
    node->fragments += bytes[IKENET_FIRST_AT] == PAYLOAD_SKF;
    node->largest = size > node->largest ? size : node->largest;
    if (path->local.family && !address_equal(&path->local, &node->address))
        return;
    struct flight *flight = memory_zeroed(sizeof *flight + size);
    *flight = (struct flight){.from = node, .source = node->address, .to = *path, .size = size};
    memcpy(flight->bytes, bytes, size);
    if (!node->net->tap || node->net->tap(node->net, flight))
        ikenet_launch(node->net, flight);
    free(flight);
}

static inline struct tunnel_child *ikenet_child(struct link *link, uint32_t spi_in)
{
    for (size_t i = 0; i < IKE_CHILDREN_MAX; i++)
        if (link->children[i].spi_in == spi_in)
            return &link->children[i];
    return NULL;
}

static inline void ikenet_on_add(void *context, unsigned tunnel, const struct tunnel_child *child)
{
    struct link *link = &((struct node *)context)->links[tunnel];
    struct tunnel_child *slot = ikenet_child(link, 0);
    ikenet_check(slot && !ikenet_child(link, child->spi_in));
    *slot = *child;
}

static inline void ikenet_on_use(void *context, unsigned tunnel, const struct tunnel_child *child)
{
    struct link *link = &((struct node *)context)->links[tunnel];
    link->sender = ikenet_child(link, child->spi_in);
    link->traffic.sequence = 0;
    ikenet_check(link->sender && link->path.port);
}

static inline void ikenet_on_remove(void *context, unsigned tunnel, uint32_t spi_in)
{
    struct link *link = &((struct node *)context)->links[tunnel];
    struct tunnel_child *child = ikenet_child(link, spi_in);
    ikenet_check(child && spi_in);
    child->spi_in = 0;
    if (link->sender == child)
        link->sender = NULL;
}

static inline void ikenet_on_moved(void *context, unsigned tunnel, const struct tunnel_path *path)
{
    struct link *link = &((struct node *)context)->links[tunnel];
    link->path = *path;
    link->moves++;
}

static inline void ikenet_on_changed(void *context, unsigned tunnel)
{
    ((struct node *)context)->links[tunnel].changes++;
}

/* 192.0.2.host */
static inline struct tunnel_path ikenet_path(uint8_t host)
{
    return (struct tunnel_path){.remote = {AF_INET, {192, 0, 2, host}}, .port = IKENET_PORT};
}

static inline void ikenet_introduce(struct net *net, unsigned node, unsigned peer,
                                    const char *local_id, const char *remote_id)
{
    struct ike_peer known = {.local_id = local_id, .remote_id = remote_id};
    memcpy(known.key, net->nodes[peer].public_key, sizeof known.key);
    ike_add_peer(net->nodes[node].ike, peer, &known);
}

static inline void ikenet_boot(struct net *net, unsigned n)
{
    struct node *node = &net->nodes[n];
    node->ike = ike_new(node->key, &(struct ike_hooks){ikenet_on_send, ikenet_on_add, ikenet_on_use,
                                                       ikenet_on_remove, ikenet_on_moved,
                                                       ikenet_on_changed, node});
    node->ike->random = ikenet_random;
    node->wake = net->now;
    for (unsigned peer = 0; peer < IKENET_NODES; peer++)
        if (peer != n)
            ikenet_introduce(net, n, peer, NULL, NULL);
}

/* Node n is at 192.0.2.(n + 1) and knows the others' keys. Nobody dials yet. */
static inline struct net *ikenet_new(uint64_t seed)
{
    struct net *net = memory_zeroed(sizeof *net);
    ikenet_seed = seed * 0x9e3779b97f4a7c15u;
    net->now = IKENET_START;
    net->delay = 10;
    for (unsigned n = 0; n < IKENET_NODES; n++) {
        struct node *node = &net->nodes[n];
        uint8_t secret[32];
        size_t size = sizeof node->public_key;
        ikenet_random(secret, sizeof secret);
        node->net = net;
        node->address = ikenet_path(n + 1).remote;
        node->key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, sizeof secret);
        ikenet_check(EVP_PKEY_get_raw_public_key(node->key, node->public_key, &size));
    }
    for (unsigned n = 0; n < IKENET_NODES; n++)
        ikenet_boot(net, n);
    return net;
}

static inline bool ikenet_drop_all(struct net *net, struct flight *flight)
{
    return !net && !flight;
}

/* It starts again without a word to its peers. */
static inline void ikenet_crash(struct net *net, unsigned n)
{
    bool (*tap)(struct net *, struct flight *) = net->tap;
    net->tap = ikenet_drop_all;
    ike_free(net->nodes[n].ike);
    net->tap = tap;
    ikenet_boot(net, n);
}

static inline void ikenet_free(struct net *net)
{
    net->tap = NULL;
    for (unsigned n = 0; n < IKENET_NODES; n++) {
        ike_free(net->nodes[n].ike);
        EVP_PKEY_free(net->nodes[n].key);
        for (unsigned peer = 0; peer < IKENET_NODES; peer++)
            for (size_t i = 0; i < IKE_CHILDREN_MAX; i++)
                ikenet_check(!net->nodes[n].links[peer].children[i].spi_in);
    }
    for (struct flight *flight; (flight = net->flights); free(flight))
        net->flights = flight->next;
    free(net);
}

/* From now on `node` dials `peer` at that host too. */
static inline void ikenet_dial(struct net *net, unsigned node, unsigned peer, uint8_t host)
{
    struct link *link = &net->nodes[node].links[peer];
    link->dials[link->dial_count++] = ikenet_path(host);
    net->nodes[node].wake = net->now;
}

static inline struct ike_status ikenet_status(const struct net *net, unsigned node, unsigned peer)
{
    return ike_status(net->nodes[node].ike, peer);
}

static inline void ikenet_tick(struct node *node)
{
    int64_t now = node->net->now;
    for (unsigned peer = 0; peer < IKENET_NODES; peer++)
        ike_note_traffic(node->ike, peer, &node->links[peer].traffic);
    node->wake = ike_tick(node->ike, now);
    node->ticks++;
    ikenet_check(node->wake > now);
    for (unsigned peer = 0; peer < IKENET_NODES; peer++) {
        struct link *link = &node->links[peer];
        enum ike_state state = ike_status(node->ike, peer).state;
        ikenet_check((state != IKE_DOWN) == (link->sender != NULL));
        if (!link->dial_count || state == IKE_UP)
            continue;
        if (link->dial_at <= now) {
            link->dial_at = now + 1000;
            ike_initiate(node->ike, peer, link->dials, link->dial_count, now);
            node->wake = ike_tick(node->ike, now);
        }
        node->wake = link->dial_at < node->wake ? link->dial_at : node->wake;
    }
}

static inline void ikenet_send_packet(struct node *node, struct link *link)
{
    if (!link->sender)
        return;
    link->sent++;
    link->traffic.sent = node->net->now;
    if (!link->path.local.family || address_equal(&link->path.local, &node->address))
        ikenet_launch(node->net, &(struct flight){.from = node,
                                                  .source = node->address,
                                                  .to = link->path,
                                                  .esp = link,
                                                  .child = *link->sender});
}

static inline void ikenet_take_packet(struct node *node, const struct flight *flight)
{
    struct link *link = &node->links[flight->from - node->net->nodes];
    const struct tunnel_child *child = ikenet_child(link, flight->child.spi_out);
    if (!child) {
        flight->esp->rejected++;
        return;
    }
    ikenet_check(child->cipher == flight->child.cipher &&
                 !memcmp(child->key_in, flight->child.key_out, TUNNEL_KEY_SIZE) &&
                 memcmp(child->key_in, child->key_out, TUNNEL_KEY_SIZE));
    flight->esp->delivered++;
    link->traffic.heard = node->net->now;
}

static inline void ikenet_deliver(struct net *net, const struct flight *flight)
{
    for (struct node *node = net->nodes; node < net->nodes + IKENET_NODES; node++) {
        if (!address_equal(&node->address, &flight->to.remote))
            continue;
        if (flight->esp) {
            ikenet_take_packet(node, flight);
            continue;
        }
        struct tunnel_path path = {flight->source, IKENET_PORT, node->address, 0};
        ike_receive(node->ike, &path, flight->bytes, flight->size, net->now);
        ikenet_tick(node);
    }
}

/* Does all that is due now, and returns when the next thing is. */
static inline int64_t ikenet_step(struct net *net)
{
    for (struct flight *flight; (flight = net->flights) && flight->arrives <= net->now;
         free(flight)) {
        net->flights = flight->next;
        ikenet_deliver(net, flight);
    }
    bool sending = net->packet_every && net->packet_at <= net->now;
    if (sending)
        net->packet_at = net->now + net->packet_every;
    int64_t next = net->packet_every ? net->packet_at : INT64_MAX;
    for (struct node *node = net->nodes; node < net->nodes + IKENET_NODES; node++) {
        if (node->wake <= net->now)
            ikenet_tick(node);
        for (unsigned peer = 0; sending && peer < IKENET_NODES; peer++)
            ikenet_send_packet(node, &node->links[peer]);
        next = node->wake < next ? node->wake : next;
    }
    return net->flights && net->flights->arrives < next ? net->flights->arrives : next;
}

static inline void ikenet_run(struct net *net, int64_t ms)
{
    int64_t end = net->now + ms;
    for (int64_t next; (next = ikenet_step(net)) <= end;)
        net->now = next;
    net->now = end;
}

static inline struct party *ikenet_party(const struct net *net, unsigned node, unsigned peer)
{
    return net->nodes[node].ike->parties[peer];
}

/* Whether each of the two holds one SA and one child and nothing else, and these are the same. */
static inline bool ikenet_one_session(struct net *net, unsigned a, unsigned b)
{
    struct sa *sas[2];
    struct tunnel_child *senders[2];
    for (unsigned i = 0; i < 2; i++) {
        unsigned node = i ? b : a, peer = i ? a : b, children = 0;
        struct link *link = &net->nodes[node].links[peer];
        for (size_t slot = 0; slot < IKE_CHILDREN_MAX; slot++)
            children += link->children[slot].spi_in != 0;
        sas[i] = TAILQ_FIRST(&ikenet_party(net, node, peer)->sas);
        senders[i] = link->sender;
        if (ikenet_status(net, node, peer).state != IKE_UP || children != 1 ||
            TAILQ_NEXT(sas[i], link))
            return false;
    }
    return sas[0]->spi_i == sas[1]->spi_i && sas[0]->spi_r == sas[1]->spi_r &&
           !memcmp(sas[0]->sk_d, sas[1]->sk_d, PRF_SIZE_MAX) &&
           senders[0]->spi_out == senders[1]->spi_in && senders[1]->spi_out == senders[0]->spi_in &&
           !memcmp(senders[0]->key_out, senders[1]->key_in, TUNNEL_KEY_SIZE) &&
           !memcmp(senders[1]->key_out, senders[0]->key_in, TUNNEL_KEY_SIZE);
}
