#include "services/mesh/mesh.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/node/identity.h"
#include "lib/os/random.h"
#include "lib/os/tun.h"
#include "services/mesh/dataplane/mtu_probe.h"
#include "services/mesh/ike/ike.h"
#include "services/mesh/peer_table.h"
#include "services/mesh/redial.h"
#include "services/mesh/routing.h"
#include "services/mesh/selectors.h"
#include "services/mesh/support.h"
#include "services/mesh/tcp_fallback.h"
#include "services/mesh/traversal.h"

#define MEASURE_EVERY_MS 3000
#define WHOLE_TICK_MS 250 /* while packets come, so that traffic is polled */

static void on_ike_send(void *context, const struct tunnel_path *path, const uint8_t *bytes,
                        size_t size)
{
    dataplane_send_datagram(((struct mesh *)context)->plane, path, bytes, size);
}

static void on_child_add(void *context, unsigned tunnel, const struct tunnel_child *child)
{
    dataplane_child_add(((struct mesh *)context)->plane, tunnel, child);
}

static void on_child_use(void *context, unsigned tunnel, const struct tunnel_child *child)
{
    struct mesh *mesh = context;
    struct member *member = mesh->members.at[tunnel];
    member->local = child->local;
    member->remote = child->remote;
    mesh->routes_are_stale = mesh->routes_are_stale || member->info.router;
    dataplane_child_use(mesh->plane, tunnel, child->spi_in);
}

static void on_child_remove(void *context, unsigned tunnel, uint32_t spi_in)
{
    dataplane_child_remove(((struct mesh *)context)->plane, tunnel, spi_in);
}

static void on_moved(void *context, unsigned tunnel, const struct tunnel_path *path)
{
    struct mesh *mesh = context;
    if (path->transport == TUNNEL_UDP)
        mesh->members.at[tunnel]->path = *path;
    dataplane_set_path(mesh->plane, tunnel, path);
}

static void on_ike_changed(void *context, unsigned tunnel)
{
    ((struct mesh *)context)->members.at[tunnel]->changed = true;
}

static void on_babel_send(void *context, unsigned tunnel, const uint8_t *packet, size_t size)
{
    dataplane_send_link(((struct mesh *)context)->plane, tunnel, packet, size);
}

static void on_routes_changed(void *context)
{
    ((struct mesh *)context)->routes_are_stale = true;
}

static void on_datagram(void *context, const struct tunnel_path *path, const uint8_t *bytes,
                        size_t size)
{
    static struct log_limit refusals;
    struct mesh *mesh = context;
    if (traversal_receive_datagram(mesh, path, bytes, size))
        return;
    uint64_t refused = ike_counters(mesh->ike).refused;
    ike_receive(mesh->ike, path, bytes, size, clock_ms());
    struct ike_counters counters = ike_counters(mesh->ike);
    if (counters.refused != refused && *counters.refusal && log_allow(&refusals))
        log_info("%s", counters.refusal);
    mesh_tick_soon(mesh);
}

static void sync_tunnel_state(struct mesh *mesh, struct member *member)
{
    static struct log_limit lines;
    struct ike_status status = ike_status(mesh->ike, member->tunnel);
    const char *name = member->info.name;
    if (status.state == IKE_DOWN && member->state != IKE_DOWN) {
        babel_link_down(mesh->babel, member->tunnel, clock_ns() / 1000);
        if (log_allow(&lines))
            log_info("the tunnel to %s is down: %s", name, status.problem);
    } else if (status.state != IKE_DOWN && status.sessions != member->sessions) {
        if (selectors_take_all(&member->local, AF_INET6) &&
            selectors_take_all(&member->remote, AF_INET6))
            babel_link_up(mesh->babel, member->tunnel, clock_ns() / 1000);
        if (log_allow(&lines))
            log_info("the tunnel to %s is up, at %s %sport %u, with %s", name,
                     address_format(&status.path.remote).text,
                     status.path.transport == TUNNEL_UDP ? "" : "TCP ", status.path.port,
                     status.suite);
    } else {
        log_debug("the tunnel to %s: %s", name, status.state == IKE_UP ? "heard" : status.problem);
    }
    mesh->routes_are_stale = mesh->routes_are_stale || member->info.router;
    member->state = status.state;
    member->sessions = status.sessions;
    member->changed = false;
}

/* Most packets that reach the loop are Babel's, and a tick of all else for each of them would cost
 * the square of the number of peers. */
static void tick_babel(void *context)
{
    struct mesh *mesh = context;
    int64_t wait = babel_tick(mesh->babel, clock_ns() / 1000) / 1000 + 1 - clock_ms();
    if (mesh->routes_are_stale || clock_ms() - mesh->ticked_at >= WHOLE_TICK_MS)
        mesh_tick_soon(mesh);
    else
        loop_after(mesh->loop, wait > 0 ? wait : 0, tick_babel, mesh);
}

static void on_packet(void *context, unsigned from, const uint8_t *packet, size_t size,
                      int64_t arrived_ns)
{
    struct mesh *mesh = context;
    struct member *member = from < TUNNELS_MAX ? mesh->members.at[from] : NULL;
    if (probe_receive(mesh->probe, packet, size, arrived_ns) ||
        traversal_receive_packet(mesh, from, packet, size) || !member)
        return;
    /* A tunnel's first packet can be here before the tick that learns that it is up. */
    if (member->changed)
        sync_tunnel_state(mesh, member);
    if (!mtu_probe_receive(mesh->plane, from, packet, size))
        babel_receive(mesh->babel, from, packet, size, arrived_ns / 1000, clock_ns() / 1000);
    if (!mesh->closing)
        loop_after(mesh->loop, 0, tick_babel, mesh);
}

static void on_roamed(void *context, unsigned tunnel, const struct tunnel_path *path)
{
    struct mesh *mesh = context;
    const struct member *member = mesh->members.at[tunnel];
    if (member && member->info.has_key && clock_ms() >= member->holds_path_until)
        ike_note_path(mesh->ike, tunnel, path, clock_ms());
    mesh_tick_soon(mesh);
}

static void on_broken(void *context)
{
    struct mesh *mesh = context;
    mesh->broken(mesh->context);
}

void mesh_redial(struct mesh *mesh)
{
    for (size_t i = 0; i < mesh->members.count; i++)
        redial_soon(mesh->members.list[i]);
    traversal_links_changed(mesh);
    mesh_tick_soon(mesh);
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t tick_tunnels(struct mesh *mesh, int64_t now)
{
    int64_t next = INT64_MAX;
    for (size_t i = 0; i < mesh->members.count; i++) {
        struct member *member = mesh->members.list[i];
        if (member->changed)
            sync_tunnel_state(mesh, member);
        next = earlier(next, redial_tick(mesh, member, now));
        next = earlier(next, tcp_fallback_tick(mesh, member, now));
        if (member->state == IKE_DOWN)
            continue;
        next = earlier(next, mtu_probe_tick(mesh->plane, member->tunnel, now));
        struct dataplane_traffic seen = dataplane_traffic(mesh->plane, member->tunnel);
        ike_note_traffic(mesh->ike, member->tunnel,
                         &(struct ike_traffic){seen.heard_ms, seen.sent_ms, seen.sequence});
        babel_link_traffic(mesh->babel, member->tunnel, seen.bytes_in + seen.bytes_out, now * 1000);
    }
    next = earlier(next, ike_tick(mesh->ike, now));
    for (size_t i = 0; i < mesh->members.count; i++)
        next = mesh->members.list[i]->changed ? now : next;
    return next;
}

void mesh_measure(struct mesh *mesh, int64_t age_ms)
{
    for (size_t i = 0; i < mesh->members.count; i++) {
        const struct member *member = mesh->members.list[i];
        const struct address *node = &member->info.prefix.address;
        if (node->family)
            probe_measure(mesh->probe, mesh->table, member->tunnel, node, age_ms);
    }
}

static void tick(void *context)
{
    struct mesh *mesh = context;
    struct error error;
    int64_t now = clock_ms();
    mesh->tick_wanted = false;
    mesh->ticked_at = now;
    loop_cancel(mesh->loop, tick_babel, mesh);
    int64_t next = tick_tunnels(mesh, now);
    next = earlier(next, babel_tick(mesh->babel, clock_ns() / 1000) / 1000 + 1);
    if (mesh->routes_are_stale && !routing_apply(mesh, &error))
        log_warn("%s", error.text);
    next = earlier(next, traversal_tick(mesh, now));
    mesh_measure(mesh, MEASURE_EVERY_MS);
    /* A hook may have asked for a tick, and this call would put that off. */
    next = mesh->tick_wanted || mesh->routes_are_stale ? now : next;
    loop_after(mesh->loop, next > now ? earlier(next - now, INT32_MAX) : 0, tick, mesh);
}

bool mesh_advise(struct error *error)
{
    size_t length = strlen(error->text);
    if (error->cause == CAUSE_PERMISSION) {
        const char *advice = tun_advice(0);
        snprintf(error->text + length, sizeof error->text - length, ". %.*s",
                 (int)strlen(advice) - 1, advice);
    }
    /* FAULT_USAGE stops the restarts, which would not help. */
    if (error->cause == CAUSE_PERMISSION || error->cause == CAUSE_NOT_FOUND)
        error->fault = FAULT_USAGE;
    return false;
}

static bool open_dataplane(struct mesh *mesh, struct error *error)
{
    struct dataplane_setup setup = {.interface = mesh_config(mesh)->interface,
                                    .port = mesh_config(mesh)->port,
                                    .hooks = {on_datagram, on_packet, on_roamed, on_broken, mesh}};
    mesh->plane = dataplane_open(mesh->loop, &setup, error);
    return mesh->plane || mesh_advise(error);
}

static bool open_protocols(struct mesh *mesh, const struct home *home, struct error *error)
{
    uint8_t public_key[OVERLAY_KEY_SIZE];
    uint64_t seed;
    EVP_PKEY *key = identity_load_mesh_key(home, public_key, error);
    if (!key)
        return false;
    mesh->prefix = overlay_prefix(public_key);
    mesh->probe = probe_new(mesh->loop, mesh->plane, &mesh->prefix.address);
    mesh->ike = ike_new(key, &(struct ike_hooks){on_ike_send, on_child_add, on_child_use,
                                                 on_child_remove, on_moved, on_ike_changed, mesh});
    bool ok = traversal_open(mesh, key, error);
    EVP_PKEY_free(key);
    random_bytes(&seed, sizeof seed);
    mesh->babel =
        babel_new(&mesh->prefix.address, seed,
                  &(struct babel_hooks){on_babel_send, on_routes_changed, mesh}, clock_ns() / 1000);
    return ok;
}

static bool apply(struct mesh *mesh, const struct peers *peers, struct error *error)
{
    const struct meshconfig *config = mesh_config(mesh);
    ike_set_lifetimes(mesh->ike, (int64_t)config->rekey_child * 1000,
                      (int64_t)config->rekey_ike * 1000);
    tcp_fallback_configure(mesh);
    peer_table_update(mesh, peers);
    routing_originate(mesh);
    mesh_tick_soon(mesh);
    bool ok = routing_apply(mesh, error);
    traversal_configure(mesh);
    return ok;
}

struct mesh *mesh_open(struct daemon *daemon, struct host *host,
                       const struct mesh_settings *settings, const struct peers *peers,
                       loop_fn *broken, void *context, struct error *error)
{
    struct mesh *mesh = memory_zeroed(sizeof *mesh);
    *mesh = (struct mesh){daemon->loop, settings,         .host = host,
                          .tick = tick, .broken = broken, .context = context};
    host_expect_new_tun(host);
    if (open_dataplane(mesh, error) && open_protocols(mesh, &daemon->home, error) &&
        (mesh->lookups = workqueue_open(mesh->loop, "lookup", REDIAL_LOOKUPS_MAX, error)) &&
        apply(mesh, peers, error))
        return mesh;
    mesh_close(mesh);
    return NULL;
}

/* Babel's retractions go before IKE's deletions, and both before the dataplane. */
void mesh_close(struct mesh *mesh)
{
    if (!mesh)
        return;
    mesh->closing = true;
    loop_cancel(mesh->loop, tick, mesh);
    loop_cancel(mesh->loop, tick_babel, mesh);
    for (size_t i = 0; i < mesh->members.count; i++)
        redial_cancel_lookup(mesh->members.list[i]);
    if (mesh->lookups)
        workqueue_close(mesh->lookups);
    traversal_close(mesh);
    probe_free(mesh->probe);
    babel_free(mesh->babel);
    if (mesh->ike)
        ike_free(mesh->ike);
    dataplane_close(mesh->plane);
    peer_table_free(&mesh->members);
    free(mesh);
}

void mesh_update(struct mesh *mesh, const struct mesh_settings *settings, const struct peers *peers)
{
    struct error error;
    mesh->settings = settings;
    if (!apply(mesh, peers, &error))
        log_warn("%s", error.text);
}

static bool load_router(const struct meshconfig_router *router, uint8_t *key, struct error *error)
{
    return identity_read_mesh_public_key(router->public_key, key, error) &&
           (!router->local_id || ike_check_id(router->local_id, error)) &&
           (!router->remote_id || ike_check_id(router->remote_id, error));
}

struct mesh_settings *mesh_settings_load(const struct home *home, struct config *config,
                                         struct error *error)
{
    if (!support_check(&config->mesh, &routes_limits, error)) {
        error_prepend(error, "%s", home->config);
        return NULL;
    }
    struct mesh_settings *settings = memory_zeroed(sizeof *settings);
    for (size_t i = 0; i < config->mesh.router_count; i++) {
        const struct meshconfig_router *router = &config->mesh.routers[i];
        if (!load_router(router, settings->router_keys[i], error)) {
            error_prepend(error, "%s, line %u: router %s", home->config, router->line,
                          router->name);
            free(settings);
            return NULL;
        }
    }
    settings->config = config_hold(config);
    return settings;
}

void mesh_settings_free(struct mesh_settings *settings)
{
    if (settings)
        config_release(settings->config);
    free(settings);
}

static bool is_known(const struct config *config, const struct peers *peers, const char *hop)
{
    return address_parse(hop, &(struct address){0}) || peers_by_name(peers, hop) ||
           strcasecmp(hop, config->name) == 0;
}

bool mesh_check_policies(const struct home *home, const struct config *config,
                         const struct config *before, const struct peers *peers,
                         struct error *error)
{
    for (size_t i = 0; i < config->mesh.policy_count; i++) {
        const struct meshconfig_policy *policy = &config->mesh.policies[i];
        if (strcasecmp(policy->exit, config->name) == 0 && !peers_by_name(peers, policy->exit))
            return error_set(error, FAULT_USAGE,
                             "%s, line %u: policy %s: the exit cannot be this node", home->config,
                             policy->exit_line, policy->name);
        for (size_t n = 0; n <= policy->via_count; n++) {
            const char *hop = meshconfig_hop(policy, n);
            if (is_known(config, peers, hop) ||
                (before && meshconfig_steers_through(&before->mesh, hop)))
                continue;
            return error_set(error, FAULT_USAGE,
                             "%s, line %u: policy %s: '%s' is not a paired node; name one, or give "
                             "a foreign router's SID",
                             home->config,
                             n < policy->via_count ? policy->via_line : policy->exit_line,
                             policy->name, hop);
        }
    }
    return true;
}
