#include "services/mesh/members.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "proto/overlay.h"
#include "services/mesh/mesh.h"
#include "services/mesh/redial.h"

static uint64_t add_to_stamp(uint64_t stamp, const char *text)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), stamp) : stamp;
}

static struct member_facts facts_of_peer(const struct msg_peer *original, struct arena *arena)
{
    struct msg_peer *peer = arena_alloc(arena, sizeof *peer);
    schema_copy(schema_peer(), peer, original, arena);
    struct member_facts facts = {.name = peer->name, .peer = peer};
    facts.has_key = text_unhex(facts.identity.key, OVERLAY_KEY_SIZE, peer->mesh_key);
    if (facts.has_key)
        facts.prefix = overlay_prefix(facts.identity.key);
    facts.endpoint.port = MESHCONFIG_PORT;
    if (!hostport_parse(peer->mesh_endpoint, &facts.endpoint.host, &facts.endpoint.port, arena,
                        &(struct error){0}))
        facts.endpoint.host = NULL;
    facts.stamp = add_to_stamp(peer->mesh_port, peer->mesh_endpoint);
    for (size_t i = 0; i < peer->endpoints.count; i++)
        facts.stamp = add_to_stamp(facts.stamp, peer->endpoints.items[i].address);
    return facts;
}

static struct member_facts facts_of_router(const struct settings *settings, size_t place)
{
    const struct meshconfig_router *router = &settings->config->mesh.routers[place];
    struct member_facts facts = {
        .name = router->name,
        .router = router,
        .has_key = true,
        .identity = {.local_id = router->local_id, .remote_id = router->remote_id},
        .endpoint = router->endpoint,
        .stamp = add_to_stamp(router->endpoint.port, router->endpoint.host)};
    memcpy(facts.identity.key, settings->router_keys[place], OVERLAY_KEY_SIZE);
    return facts;
}

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool is_same(const struct member_facts *a, const struct member_facts *b)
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
static void disown_twins(const struct mesh *mesh, struct member_facts *facts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct address *node = &facts[i].prefix.address;
        const struct member *holder = members_by_address(&mesh->members, node);
        bool taken = address_in_subnet(node, &mesh->prefix) ||
                     (node->family && is_a_routers_key(mesh, facts[i].identity.key));
        for (size_t n = 0; n < count && node->family && !taken; n++) {
            taken = n != i && address_equal(node, &facts[n].prefix.address) &&
                    (holder ? is_same(&holder->facts, &facts[n]) : n < i);
        }
        if (taken) {
            log_warn("%s gives another node's mesh key as its own; it is left out", facts[i].name);
            facts[i] = (struct member_facts){.name = facts[i].name, .peer = facts[i].peer};
        }
    }
}

static void dismiss(struct mesh *mesh, struct member *member)
{
    if (member->state != IKE_DOWN)
        log_info("ended the tunnel to %s, which was removed or changed", member->facts.name);
    redial_forget(member);
    if (member->facts.has_key)
        ike_remove_peer(mesh->ike, member->tunnel, clock_ms());
    babel_link_down(mesh->babel, member->tunnel, clock_ns() / 1000);
    dataplane_reset_traffic(mesh->plane, member->tunnel);
    mesh->members.at[member->tunnel] = NULL;
    free(member);
}

static struct member *admit(struct mesh *mesh, const struct member_facts *facts)
{
    struct member *member = memory_zeroed(sizeof *member);
    while (mesh->members.at[member->tunnel])
        member->tunnel++;
    mesh->members.at[member->tunnel] = member;
    if (facts->has_key)
        ike_add_peer(mesh->ike, member->tunnel, &facts->identity);
    return member;
}

void members_update(struct mesh *mesh, const struct peers *peers)
{
    struct members *members = &mesh->members;
    struct arena arena = {0};
    size_t count = peers->count + mesh_config(mesh)->router_count;
    struct member_facts *facts = arena_alloc(&arena, count * sizeof *facts);
    for (size_t i = 0; i < count; i++) {
        facts[i] = i < peers->count ? facts_of_peer(&peers->items[i], &arena)
                                    : facts_of_router(mesh->settings, i - peers->count);
    }
    disown_twins(mesh, facts, count);

    struct member *kept[TUNNELS_MAX] = {0};
    for (size_t old = 0; old < members->count; old++) {
        size_t i = 0;
        while (i < count && (kept[i] || !is_same(&members->list[old]->facts, &facts[i])))
            i++;
        if (i < count)
            kept[i] = members->list[old];
        else
            dismiss(mesh, members->list[old]);
    }
    for (size_t i = 0; i < count; i++) {
        struct member *member = members->list[i] = kept[i] ? kept[i] : admit(mesh, &facts[i]);
        if (member->facts.stamp != facts[i].stamp) {
            redial_forget(member);
            redial_hurry(member);
        }
        member->facts = facts[i];
    }
    members->count = count;
    arena_free(&members->arena);
    members->arena = arena;
}

void members_free(struct members *members)
{
    for (size_t i = 0; i < members->count; i++)
        free(members->list[i]);
    arena_free(&members->arena);
}

const struct member *members_by_name(const struct members *members, const char *name)
{
    for (size_t i = 0; i < members->count; i++) {
        if (strcasecmp(members->list[i]->facts.name, name) == 0)
            return members->list[i];
    }
    return NULL;
}

const struct member *members_by_address(const struct members *members,
                                        const struct address *address)
{
    for (size_t i = 0; i < members->count && address->family; i++) {
        if (address_in_subnet(address, &members->list[i]->facts.prefix))
            return members->list[i];
    }
    return NULL;
}
