#include "services/discovery/endpoints.h"

#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "lib/base/address.h"
#include "lib/node/peers.h"
#include "proto/card.h"
#include "proto/wire.h"

#define EARLIER "earlier"

static void add(struct msg_peer *peer, const struct msg_endpoint *endpoint, const char *source,
                struct arena *arena)
{
    struct address address;
    if (peer->endpoints.count < LIMIT_ADDRESSES && address_parse(endpoint->address, &address))
        peer->endpoints.items[peer->endpoints.count++] =
            (struct msg_endpoint){arena_text(arena, address_format(&address).text),
                                  arena_text(arena, endpoint->link), source};
}

static bool is_replaced(const struct msg_endpoint *old, const struct msg_endpoint *current,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (wire_parse(current[i].link) == wire_parse(old->link) ||
            strcmp(current[i].address, old->address) == 0)
            return true;
    }
    return false;
}

struct msg_peer endpoints_merge(const struct msg_view *view, const struct msg_peer *known,
                                const struct msg_hello *hello, struct arena *arena)
{
    size_t most = hello->endpoints.count + known->endpoints.count;
    struct msg_peer peer = {.name = arena_text(arena, known->name),
                            .tls_sha256 = arena_text(arena, known->tls_sha256),
                            .port = hello->port ? hello->port : known->port,
                            .mesh_key = "",
                            .mesh_endpoint = "",
                            .endpoints.items =
                                arena_alloc(arena, most * sizeof(struct msg_endpoint))};
    card_set_mesh(&peer, known->mesh_key, known->mesh_port, known->mesh_endpoint, arena);
    struct peers peers = {view->peers.items, view->peers.count};
    /* A key that claims another peer's mesh prefix is not stored: after a restart the mesh could
     * not tell which of the two had it first. */
    if (!peers_mesh_rival(&peers, known->tls_sha256, hello->mesh_key))
        card_set_mesh(&peer, hello->mesh_key, hello->mesh_port, hello->mesh_endpoint, arena);
    bool taken = hello->mesh_key && *hello->mesh_key && strcmp(peer.mesh_key, hello->mesh_key) == 0;
    peer.mesh_tcp_port = taken ? hello->mesh_tcp_port : known->mesh_tcp_port;
    for (size_t i = 0; i < hello->endpoints.count; i++)
        add(&peer, &hello->endpoints.items[i], "hello", arena);
    size_t current = peer.endpoints.count;
    for (size_t i = 0; i < known->endpoints.count; i++) {
        const struct msg_endpoint *old = &known->endpoints.items[i];
        /* A node that answered has an address. If it names none, it does not know its links yet. */
        if (!current)
            add(&peer, old, arena_text(arena, old->source), arena);
        else if (!is_replaced(old, peer.endpoints.items, current))
            add(&peer, old, EARLIER, arena);
    }
    return peer;
}

/* 0 for a peer without a mesh key. endpoints.json stores stamps, so the formula is fixed. */
static uint64_t mesh_stamp(const struct msg_peer *peer)
{
    char text[LIMIT_FINGERPRINT + LIMIT_WORD + LIMIT_ENDPOINT];
    if (!peer->mesh_key || !*peer->mesh_key)
        return 0;
    snprintf(text, sizeof text, "%s,%u,%s", peer->mesh_key, (unsigned)peer->mesh_port,
             peer->mesh_endpoint);
    return XXH32(text, strlen(text), (uint32_t)peer->mesh_tcp_port);
}

uint64_t endpoints_stamp(const struct msg_peer *peer)
{
    uint64_t sum = peer->port + mesh_stamp(peer);
    for (size_t i = 0; i < peer->endpoints.count; i++) {
        const struct msg_endpoint *endpoint = &peer->endpoints.items[i];
        char text[LIMIT_WORD + LIMIT_ADDRESS + 2];
        snprintf(text, sizeof text, "%s=%s", endpoint->link, endpoint->address);
        if (strcmp(endpoint->source, EARLIER) != 0)
            sum += XXH32(text, strlen(text), 0);
    }
    return sum;
}
