#include "services/mesh/peer_table.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "proto/overlay.h"
#include "services/mesh/redial.h"

static uint64_t add_to_hash(uint64_t hash, const char *text)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), hash) : hash;
}

static struct member_info info_of_peer(const struct msg_peer *original, struct arena *arena)
{
    struct msg_peer *peer = arena_alloc(arena, sizeof *peer);
    schema_copy(schema_peer(), peer, original, arena);
    struct member_info info = {.name = peer->name, .peer = peer};
    info.has_key = text_unhex(info.identity.key, OVERLAY_KEY_SIZE, peer->mesh_key);
    if (info.has_key)
        info.prefix = overlay_prefix(info.identity.key);
    info.endpoint.port = MESHCONFIG_PORT;
    if (!hostport_parse(peer->mesh_endpoint, &info.endpoint.host, &info.endpoint.port, arena,
                        &(struct error){0}))
        info.endpoint.host = NULL;
    /* The port of `at` is the gateway's. */
    if (!info.endpoint.host &&
        hostport_parse(peer->at, &info.endpoint.host, &(uint16_t){0}, arena, &(struct error){0}))
        info.endpoint.port = peer->mesh_port ? (uint16_t)peer->mesh_port : MESHCONFIG_PORT;
    info.hash = add_to_hash(
        add_to_hash(peer->mesh_tcp_port << 16 | peer->mesh_port, peer->mesh_endpoint), peer->at);
    for (size_t i = 0; i < peer->endpoints.count; i++)
        info.hash = add_to_hash(info.hash, peer->endpoints.items[i].address);
    return info;
}

static struct member_info info_of_router(const struct mesh_settings *settings, size_t place)
{
    const struct meshconfig_router *router = &settings->config->mesh.routers[place];
    struct member_info info = {
        .name = router->name,
        .router = router,
        .has_key = true,
        .identity = {.local_id = router->local_id, .remote_id = router->remote_id},
        .endpoint = router->endpoint,
        .hash = add_to_hash(router->endpoint.port, router->endpoint.host)};
    memcpy(info.identity.key, settings->router_keys[place], OVERLAY_KEY_SIZE);
    return info;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool is_same(const struct member_info *a, const struct member_info *b)
{
    return same_text(a->peer ? a->peer->tls_sha256 : NULL, b->peer ? b->peer->tls_sha256 : NULL) &&
           a->has_key == b->has_key &&
           memcmp(a->identity.key, b->identity.key, OVERLAY_KEY_SIZE) == 0 &&
           same_text(a->identity.local_id, b->identity.local_id) &&
           same_text(a->identity.remote_id, b->identity.remote_id);
}

static bool is_a_routers_key(const struct mesh *mesh, const uint8_t key[OVERLAY_KEY_SIZE])
{
    for (size_t i = 0; i < mesh_config(mesh)->router_count; i++) {
        if (memcmp(mesh->settings->router_keys[i], key, OVERLAY_KEY_SIZE) == 0)
            return true;
    }
    return false;
}

/* A node chooses the mesh key that it tells us, so it could name another's. A foreign router keeps
 * its key, and whoever had the prefix before keeps that. */
static void drop_duplicate_keys(const struct mesh *mesh, struct member_info *info, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct address *node = &info[i].prefix.address;
        const struct member *holder = peer_table_by_address(&mesh->members, node);
        bool taken = address_in_subnet(node, &mesh->prefix) ||
                     (node->family && is_a_routers_key(mesh, info[i].identity.key));
        for (size_t n = 0; n < count && node->family && !taken; n++) {
            taken = n != i && address_equal(node, &info[n].prefix.address) &&
                    (holder ? is_same(&holder->info, &info[n]) : n < i);
        }
        if (taken) {
            log_warn("%s gives another node's mesh key as its own; it is left out", info[i].name);
            info[i] = (struct member_info){.name = info[i].name, .peer = info[i].peer};
        }
    }
}

static void remove_member(struct mesh *mesh, struct member *member)
{
    if (member->state != IKE_DOWN)
        log_info("ended the tunnel to %s, which was removed or changed", member->info.name);
    redial_cancel_lookup(member);
    if (member->info.has_key)
        ike_remove_peer(mesh->ike, member->tunnel, clock_ms());
    nat_remove_peer(mesh->nat, member->tunnel);
    babel_link_down(mesh->babel, member->tunnel, clock_ns() / 1000);
    dataplane_reset_traffic(mesh->plane, member->tunnel);
    mesh->members.at[member->tunnel] = NULL;
    free(member);
}

static struct member *add_member(struct mesh *mesh, const struct member_info *info)
{
    struct member *member = memory_zeroed(sizeof *member);
    while (mesh->members.at[member->tunnel])
        member->tunnel++;
    mesh->members.at[member->tunnel] = member;
    if (info->has_key)
        ike_add_peer(mesh->ike, member->tunnel, &info->identity);
    if (info->has_key && info->peer)
        nat_add_peer(mesh->nat, member->tunnel, info->identity.key);
    return member;
}

void peer_table_update(struct mesh *mesh, const struct peers *peers)
{
    struct peer_table *members = &mesh->members;
    struct arena arena = {0};
    size_t count = peers->count + mesh_config(mesh)->router_count;
    struct member_info *info = arena_alloc(&arena, count * sizeof *info);
    for (size_t i = 0; i < count; i++) {
        info[i] = i < peers->count ? info_of_peer(&peers->items[i], &arena)
                                   : info_of_router(mesh->settings, i - peers->count);
    }
    drop_duplicate_keys(mesh, info, count);

    struct member *kept[TUNNELS_MAX] = {0};
    for (size_t old = 0; old < members->count; old++) {
        size_t i = 0;
        while (i < count && (kept[i] || !is_same(&members->list[old]->info, &info[i])))
            i++;
        if (i < count)
            kept[i] = members->list[old];
        else
            remove_member(mesh, members->list[old]);
    }
    for (size_t i = 0; i < count; i++) {
        struct member *member = members->list[i] = kept[i] ? kept[i] : add_member(mesh, &info[i]);
        if (member->info.hash != info[i].hash) {
            redial_cancel_lookup(member);
            redial_soon(member);
            nat_look_again(mesh->nat, member->tunnel, clock_ms());
        }
        member->info = info[i];
    }
    members->count = count;
    arena_free(&members->arena);
    members->arena = arena;
}

void peer_table_free(struct peer_table *members)
{
    for (size_t i = 0; i < members->count; i++)
        free(members->list[i]);
    arena_free(&members->arena);
}

const struct member *peer_table_by_name(const struct peer_table *members, const char *name)
{
    for (size_t i = 0; i < members->count; i++) {
        if (strcasecmp(members->list[i]->info.name, name) == 0)
            return members->list[i];
    }
    return NULL;
}

const struct member *peer_table_by_address(const struct peer_table *members,
                                           const struct address *address)
{
    for (size_t i = 0; i < members->count && address->family; i++) {
        if (address_in_subnet(address, &members->list[i]->info.prefix))
            return members->list[i];
    }
    return NULL;
}
