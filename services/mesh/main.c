/* The mesh is an IPsec overlay between paired nodes; docs/mesh.md describes it. ike/, babel/ and
 * forward/ decide, dataplane/ moves the packets, and mesh.c joins them. This file feeds it the
 * config and the peers. */
#include <net/if.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/node/identity.h"
#include "lib/os/forwarding.h"
#include "lib/os/privilege.h"
#include "lib/os/udp.h"
#include "proto/packed.h"
#include "services/mesh/mesh.h"
#include "services/mesh/names.h"
#include "services/mesh/report.h"
#include "services/mesh/trace.h"

#define FORWARDING_RECORD "mesh-forwarding" /* in the data folder */
#define WATCHED_RTT_AGE_MS 200              /* while someone reads the status */

struct node {
    struct daemon *daemon;
    struct mesh_settings *settings;
    struct peers stored;  /* who is paired */
    struct msg_view view; /* where discovery has found them since */
    struct arena stored_arena, view_arena;
    struct peers peers; /* both together; points into their arenas */
    uint64_t peers_hash;
    struct host *host;
    struct names *names;
    struct forwarding *forwarding;
    struct error forwarding_error; /* its text is empty if there is none */
    struct mesh *mesh; /* NULL if it could not be opened again; the service is then ending */
};

/* Discovery's view may still list a removed peer, so it only updates those that are stored. True if
 * the result differs from the last. */
static bool merge_peers(struct node *node)
{
    struct peers seen = {node->view.peers.items, node->view.peers.count}, *peers = &node->peers;
    struct buffer packed = {0};
    peers->count = node->stored.count;
    peers->items = memory_resize(peers->items, peers->count, sizeof *peers->items);
    for (size_t i = 0; i < peers->count; i++) {
        const struct msg_peer *stored = &node->stored.items[i];
        const struct msg_peer *newer = peers_by_key(&seen, stored->tls_sha256);
        peers->items[i] = newer ? *newer : *stored;
        peers->items[i].name = stored->name;
        packed_encode(schema_peer(), &peers->items[i], &packed);
    }
    uint64_t before = node->peers_hash;
    node->peers_hash = XXH3_64bits(packed.data, packed.size);
    buffer_free(&packed);
    return node->peers_hash != before;
}

static void update(struct node *node)
{
    if (node->mesh)
        mesh_update(node->mesh, node->settings, &node->peers);
}

/* Most views are about this node's links, which the host watches for itself. */
static void on_view(void *state, const void *body)
{
    struct node *node = state;
    const struct msg_view *view = body;
    if (view->serial <= node->view.serial)
        return;
    arena_reset(&node->view_arena);
    schema_copy(schema_view(), &node->view, view, &node->view_arena);
    if (merge_peers(node))
        update(node);
}

static bool load_peers(struct node *node, struct error *error)
{
    struct arena arena = {0};
    struct peers peers;
    if (!peers_load(&node->daemon->home, &peers, &arena, error)) {
        arena_free(&arena);
        return false;
    }
    arena_free(&node->stored_arena);
    node->stored_arena = arena;
    node->stored = peers;
    merge_peers(node);
    return true;
}

static void on_links_changed(void *state)
{
    struct node *node = state;
    if (node->mesh)
        mesh_redial(node->mesh);
}

/* A failure is only reported: the node stays in the mesh, without routing for others. */
static void apply_forwarding(struct node *node)
{
    const struct meshconfig *config = &node->settings->config->mesh;
    struct forwarding_desired desired = {
        .ipv4 = config->exit, .ipv6 = config->exit, .nat = config->nat};
    text_copy(desired.interface, sizeof desired.interface, config->interface);
    for (size_t i = 0; i < config->announce.count; i++) {
        const struct subnet *to = &config->announce.items[i].to;
        *(to->address.family == AF_INET ? &desired.ipv4 : &desired.ipv6) = true;
        if (to->prefix)
            desired.trusted[desired.trusted_count++] = *to;
    }
    if (forwarding_apply(node->forwarding, &desired, &node->forwarding_error))
        *node->forwarding_error.text = '\0';
    else
        log_error("%s", node->forwarding_error.text);
}

static bool find_name(void *state, const char *name, struct address *out)
{
    const struct node *node = state;
    const struct msg_peer *peer = peers_by_name(&node->peers, name);
    uint8_t key[OVERLAY_KEY_SIZE];
    struct subnet prefix;
    if (peer && text_unhex(key, sizeof key, peer->mesh_key))
        prefix = overlay_prefix(key);
    else if (!peer && node->mesh && strcasecmp(name, node->settings->config->name) == 0)
        prefix = node->mesh->prefix;
    else
        return false;
    *out = overlay_address(&prefix.address, OVERLAY_HOST);
    return true;
}

static void on_broken(void *state);

static bool open_mesh(struct node *node, const struct mesh_settings *settings, struct error *error)
{
    mesh_close(node->mesh);
    node->mesh = NULL; /* opening may call on_links_changed */
    node->mesh =
        mesh_open(node->daemon, node->host, settings, &node->peers, on_broken, node, error);
    return node->mesh != NULL;
}

static void reopen(void *state)
{
    struct node *node = state;
    struct error error;
    if (open_mesh(node, node->settings, &error)) {
        apply_forwarding(node);
        return;
    }
    log_error("%s", error.text);
    loop_stop(node->daemon->loop);
}

static void on_broken(void *state)
{
    struct node *node = state;
    log_warn("%s was deleted; making it again", dataplane_interface(node->mesh->plane));
    loop_after(node->daemon->loop, 0, reopen, node);
}

/* Discovery tells the peers of a new key at the same reload. */
static bool has_new_key(const struct node *node)
{
    uint8_t raw[OVERLAY_KEY_SIZE];
    EVP_PKEY *key = identity_load_mesh_key(&node->daemon->home, raw, &(struct error){0});
    if (!key)
        return false;
    EVP_PKEY_free(key);
    struct subnet prefix = overlay_prefix(raw);
    return node->mesh && !address_equal(&prefix.address, &node->mesh->prefix.address);
}

static bool needs_reopening(const struct node *node, const struct meshconfig *new)
{
    const struct meshconfig *old = &node->settings->config->mesh;
    return old->port != new->port || strcmp(old->interface, new->interface) != 0 ||
           has_new_key(node);
}

/* Asked before the running mesh is closed, so that a refused reload drops no tunnel. */
static bool check_free(const struct node *node, const struct meshconfig *new, struct error *error)
{
    const struct meshconfig *old = &node->settings->config->mesh;
    const char *ours = node->mesh ? dataplane_interface(node->mesh->plane) : old->interface;
    struct udp_port port = {0};
    if (strcmp(ours, new->interface) != 0 && if_nametoindex(new->interface))
        return error_fail(error, CAUSE_EXISTS, "an interface called %s exists already",
                          new->interface);
    bool ok = old->port == new->port || udp_open(&port, new->port, 0, error);
    udp_close(&port);
    return ok;
}

/* If the new config is refused the old one stays in force, but a removed peer is still dropped. */
static bool reload(void *state, struct error *error)
{
    struct node *node = state;
    struct daemon *daemon = node->daemon;
    struct mesh_settings *old = node->settings, *new = NULL;
    if (load_peers(node, error) && check_free(node, &daemon->config->mesh, error) &&
        mesh_check_policies(&daemon->home, daemon->config, old->config, &node->stored, error))
        new = mesh_settings_load(&daemon->home, daemon->config, error);
    if (!new) {
        update(node);
        return false;
    }
    bool reopens = needs_reopening(node, &new->config->mesh);
    if (reopens && !open_mesh(node, new, error)) {
        mesh_settings_free(new);
        reopen(node);
        return false;
    }
    node->settings = new;
    if (!reopens)
        update(node);
    apply_forwarding(node);
    mesh_settings_free(old);
    return true;
}

static void stop(void *state)
{
    struct node *node = state;
    loop_cancel(node->daemon->loop, reopen, node);
    bool clean = node->mesh && !file_broker_has_died();
    names_close(node->names);
    mesh_close(node->mesh);
    host_close(node->host, clean);
    free(node->peers.items);
    forwarding_close(node->forwarding);
    mesh_settings_free(node->settings);
    arena_free(&node->stored_arena);
    arena_free(&node->view_arena);
    free(node);
}

static bool set_up(struct node *node, struct error *error)
{
    struct daemon *daemon = node->daemon;
    if (!privilege_check_program(error))
        return false;
    if (!daemon->config->mesh.enabled)
        return error_set(error, FAULT_USAGE,
                         "the mesh is off in %s; `fourwire mesh up` turns it on",
                         daemon->home.config);
    if (!load_peers(node, error) ||
        !(node->settings = mesh_settings_load(&daemon->home, daemon->config, error)))
        return false;
    /* A bad policy does not stop the start: its traffic is then dropped, and cannot leak. */
    if (!mesh_check_policies(&daemon->home, daemon->config, NULL, &node->stored, error))
        log_error("%s; its traffic is dropped", error->text);
    node->host = host_open(daemon->loop, on_links_changed, node, error);
    if (!node->host)
        return mesh_advise(error);
    return open_mesh(node, node->settings, error) &&
           events_subscribe(daemon->events, &event_discovery_view, on_view, node, error);
}

static void *start(struct daemon *daemon, struct error *error)
{
    struct node *node = memory_zeroed(sizeof *node);
    node->daemon = daemon;
    if (!set_up(node, error)) {
        stop(node);
        return NULL;
    }
    node->forwarding = forwarding_open(home_file(daemon->home.data, FORWARDING_RECORD).path);
    apply_forwarding(node);
    if (!(node->names = names_open(daemon->loop, find_name, node, error)))
        log_warn("%s", error->text);
    return node;
}

static struct mesh *mesh_for(struct node *node, struct call *call)
{
    if (!node->mesh)
        call_fail(call, &(struct error){.fault = FAULT_DOWN, .text = "the mesh is stopping"});
    return node->mesh;
}

static void on_state(void *state, struct call *call)
{
    struct node *node = state;
    struct mesh *mesh = mesh_for(node, call);
    if (mesh) {
        mesh_measure(mesh, WATCHED_RTT_AGE_MS);
        struct msg_mesh_status status = report_status(mesh, call_arena(call));
        const char *outranked = routes_problem(host_routes(node->host));
        enum cause cause = *outranked ? CAUSE_IN_USE : node->forwarding_error.cause;
        status.forwarding_problem = *outranked ? outranked : node->forwarding_error.text;
        status.forwarding_cause = *status.forwarding_problem ? error_cause_name(cause) : "";
        call_reply(call, &status);
    }
}

static void on_routes(void *state, struct call *call)
{
    const struct mesh *mesh = mesh_for(state, call);
    if (mesh) {
        struct msg_mesh_routes routes = report_routes(mesh, call_arena(call));
        call_reply(call, &routes);
    }
}

static bool is_router_key(const struct config *config, const char *path)
{
    for (size_t i = 0; i < config->mesh.router_count; i++) {
        if (strcmp(config->mesh.routers[i].public_key, path) == 0)
            return true;
    }
    return false;
}

static void on_trace(void *state, struct call *call)
{
    struct mesh *mesh = mesh_for(state, call);
    if (mesh)
        trace_start(mesh, call);
}

/* `fourwire-mesh --clear` does what a clean stop would have, after a crash. */
static bool clear_host(const char *root, struct error *error)
{
    struct home home;
    struct routes *routes =
        privilege_check_program(error) && home_find(&home, root, error) ? routes_open(error) : NULL;
    if (!routes)
        return false;
    bool ok = routes_lock(routes, error) && routes_clear(routes, error);
    if (ok)
        forwarding_close(forwarding_open(home_file(home.data, FORWARDING_RECORD).path));
    routes_close(routes);
    return ok;
}

int main(int argc, char **argv)
{
    static const char *const writes[] = {HOME_MESH_KEY, FORWARDING_RECORD, NULL};
    static const struct needs needs = {.rights = SANDBOX_NET_ADMIN | SANDBOX_NETLINK |
                                                 SANDBOX_NAMES | SANDBOX_LISTEN,
                                       .files = {writes, is_router_key}};
    static const struct handler handlers[] = {{&method_mesh_state, on_state},
                                              {&method_mesh_routes, on_routes},
                                              {&method_mesh_trace, on_trace},
                                              {0}};
    static const struct service service = {
        .name = "mesh",
        .summary = "Joins paired nodes in an IPsec overlay. With --clear as its first "
                   "argument,\nit only removes the routes that a crashed mesh left.",
        .start = start,
        .reload = reload,
        .stop = stop,
        .handlers = handlers,
        .needs = &needs};
    bool has_home = argc == 4 && strcmp(argv[2], "--home") == 0;
    if ((argc != 2 && !has_home) || strcmp(argv[1], "--clear") != 0)
        return daemon_main(argc, argv, &service);
    struct error error;
    if (clear_host(has_home ? argv[3] : NULL, &error))
        return 0;
    fprintf(stderr, "fourwire-mesh: %s\n", error.text);
    return (int)error.fault;
}
