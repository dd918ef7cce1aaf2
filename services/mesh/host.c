#include "services/mesh/host.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "proto/wire.h"

#define SETTLE_MS 20 /* changes come in bursts */
#define RETRY_MS 2000
#define RELEARN_MS 30000

struct host {
    struct loop *loop;
    struct routes *routes;
    struct config *config;
    struct routes_desired desired;
    char interface[LIMIT_INTERFACE + 1]; /* that `desired` names */
    struct buffer awaited;               /* of struct routes_prefix: see host_expect_new_tun */
    struct links links;
    struct arena arena;
    uint64_t links_hash;
    bool waiting, tun_is_new;
    loop_fn *moved;
    void *context;
};

static void check_links_changed(struct host *host)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < host->links.count; i++) {
        const struct msg_link *link = &host->links.items[i];
        for (size_t n = 0; link->up && n < link->addresses.count; n++) {
            const char *address = link->addresses.items[n];
            hash = XXH3_64bits_withSeed(address, strlen(address), hash + link->index);
        }
    }
    if (hash != host->links_hash)
        host->moved(host->context);
    host->links_hash = hash;
}

/* The user can give a tunnel the kind of a wire, and the mesh then runs over it. */
static bool is_tunnel(const struct links *links, const struct device *device)
{
    for (size_t i = 0; i < links->count; i++) {
        if (links->items[i].index == device->index &&
            wire_is_physical(wire_parse(links->items[i].kind)))
            return false;
    }
    return device->type == DEVICE_TUN || device->type == DEVICE_WIREGUARD;
}

static bool reconcile(struct host *host, struct error *error)
{
    struct devices devices;
    arena_reset(&host->arena);
    host->links.count = 0;
    if (!links_scan(&devices, &host->arena, error))
        return false;
    host->links = links_classify(host->config, &devices, &host->arena);
    check_links_changed(host);
    const struct device *tun = NULL;
    struct devices tunnels = {arena_alloc(&host->arena, devices.count * sizeof *tun), 0};
    for (size_t i = 0; i < devices.count; i++) {
        if (strcmp(devices.items[i].name, host->desired.interface) == 0)
            tun = &devices.items[i];
        if (is_tunnel(&host->links, &devices.items[i]))
            tunnels.items[tunnels.count++] = devices.items[i];
    }
    if (!tun)
        return error_fail(error, CAUSE_NOT_FOUND, "%s is gone", host->desired.interface);
    size_t size = host->desired.refused.size;
    if (host->awaited.size)
        buffer_add(&host->desired.refused, host->awaited.data, host->awaited.size);
    bool ok = routes_apply(host->routes, &host->desired, tun, &tunnels, error);
    host->desired.refused.size = size;
    return ok;
}

static void on_timer(void *context)
{
    static struct log_limit failures;
    struct host *host = context;
    struct error error;
    host->waiting = false;
    if (reconcile(host, &error))
        return;
    if (log_allow(&failures))
        log_warn("%s", error.text);
    loop_after(host->loop, RETRY_MS, on_timer, host);
}

static void on_change(void *context)
{
    struct host *host = context;
    links_watch_clear(routes_watch(host->routes));
    if (host->config && !host->waiting) {
        host->waiting = true;
        loop_after(host->loop, SETTLE_MS, on_timer, host);
    }
}

/* A peer may be away for any time, and its address must not take the default route meanwhile. */
static void stop_awaiting(void *context)
{
    struct host *host = context;
    struct routes_prefix *awaited = (void *)host->awaited.data;
    size_t kept = 0;
    for (size_t i = 0; i < host->awaited.size / sizeof *awaited; i++) {
        if (meshconfig_is_node_address(&host->config->mesh, &awaited[i].to))
            awaited[kept++] = awaited[i];
    }
    host->awaited.size = kept * sizeof *awaited;
    on_change(host);
}

struct host *host_open(struct loop *loop, loop_fn *moved, void *context, struct error *error)
{
    struct routes *routes = routes_open(error);
    if (!routes)
        return NULL;
    if (!routes_lock(routes, error)) {
        routes_close(routes);
        return NULL;
    }
    struct host *host = memory_zeroed(sizeof *host);
    *host = (struct host){loop, routes, .moved = moved, .context = context};
    loop_watch(loop, routes_watch(routes), on_change, host);
    return host;
}

void host_expect_new_tun(struct host *host)
{
    host->tun_is_new = true;
    host->awaited.size = 0;
    routes_list_installed(host->routes, &host->awaited);
    loop_after(host->loop, RELEARN_MS, stop_awaiting, host);
}

static void free_desired(struct routes_desired *desired)
{
    struct buffer *lists[] = {&desired->routed, &desired->steered, &desired->refused,
                              &desired->local,  &desired->nodes,   &desired->ranges,
                              &desired->ports};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        buffer_free(lists[i]);
}

void host_close(struct host *host, bool clear)
{
    struct error error;
    if (!host)
        return;
    if (clear && !routes_clear(host->routes, &error))
        log_warn("%s", error.text);
    loop_cancel(host->loop, on_timer, host);
    loop_cancel(host->loop, stop_awaiting, host);
    loop_unwatch(host->loop, routes_watch(host->routes));
    routes_close(host->routes);
    free_desired(&host->desired);
    buffer_free(&host->awaited);
    arena_free(&host->arena);
    config_release(host->config);
    free(host);
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

/* Forgets what is back, and what this config would not take. */
static void prune_awaited(struct host *host)
{
    const struct buffer *routed = &host->desired.routed;
    struct routes_prefix *awaited = (void *)host->awaited.data;
    size_t kept = 0;
    for (size_t i = 0; i < host->awaited.size / sizeof *awaited; i++) {
        bool wanted = meshconfig_takes_from_peer(&host->config->mesh, &awaited[i].to);
        for (size_t at = 0; wanted && at < routed->size; at += sizeof *awaited)
            wanted = memcmp(routed->data + at, &awaited[i], sizeof *awaited) != 0;
        if (wanted)
            awaited[kept++] = awaited[i];
    }
    host->awaited.size = kept * sizeof *awaited;
}

/* Most changes of route are of the next hop alone, and leave the host's routes as they are. */
bool host_apply(struct host *host, struct config *config, struct routes_desired *desired,
                struct error *error)
{
    struct routes_desired *old = &host->desired;
    bool same =
        config == host->config && !host->tun_is_new && same_bytes(&old->routed, &desired->routed) &&
        same_bytes(&old->refused, &desired->refused) && same_bytes(&old->nodes, &desired->nodes) &&
        !memcmp(old->tcp_ports, desired->tcp_ports, sizeof old->tcp_ports) &&
        same_bytes(&old->ports, &desired->ports);
    free_desired(old);
    host->desired = *desired;
    text_copy(host->interface, sizeof host->interface, desired->interface);
    host->desired.interface = host->interface;
    config_hold(config);
    config_release(host->config);
    host->config = config;
    host->tun_is_new = false;
    prune_awaited(host);
    return same || reconcile(host, error);
}

const struct links *host_links(const struct host *host)
{
    return &host->links;
}

const struct routes *host_routes(const struct host *host)
{
    return host->routes;
}
