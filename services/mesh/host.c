#include "services/mesh/host.h"

#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "lib/base/memory.h"
#include "services/mesh/common/tunnel.h"

#define SETTLE_MS 50 /* changes come in bursts */
#define RETRY_MS 2000

struct host {
    struct loop *loop;
    struct routes *routes;
    struct config *config;
    struct layout_wish wish;
    struct routes_state found;
    struct links links;
    struct arena arena;
    uint64_t links_stamp;
    bool waiting, tun_is_new;
    loop_fn *moved;
    void *context;
};

/* Routes or rules. */
struct kind {
    const char *name;
    size_t size;
    int (*compare)(const void *a, const void *b);
    bool (*set)(struct routes *routes, const void *item, bool present);
    bool adds_first; /* so that traffic which an old and a new item match is never without one */
};

static int compare_routes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct routes_route));
}

static int compare_rules(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct routes_rule));
}

static bool set_route(struct routes *routes, const void *item, bool present)
{
    return routes_set_route(routes, item, present);
}

static bool set_rule(struct routes *routes, const void *item, bool present)
{
    return routes_set_rule(routes, item, present);
}

/* Sets each of `items` that `others` lacks. Both are sorted. One failure does not stop the rest. */
static bool set_difference(struct host *host, const struct kind *kind, const struct buffer *items,
                           const struct buffer *others, bool present, struct error *error)
{
    bool ok = true;
    for (size_t at = 0; at < items->size; at += kind->size) {
        const uint8_t *item = items->data + at;
        if ((at && kind->compare(item - kind->size, item) == 0) ||
            (others->size &&
             bsearch(item, others->data, others->size / kind->size, kind->size, kind->compare)))
            continue;
        if (!kind->set(host->routes, item, present))
            ok = error_system(error, "cannot %s a %s", present ? "add" : "remove", kind->name);
    }
    return ok;
}

static bool converge(struct host *host, const struct kind *kind, struct buffer *found,
                     struct buffer *wanted, struct error *error)
{
    qsort(buffer_room(found, 1) - found->size, found->size / kind->size, kind->size, kind->compare);
    qsort(buffer_room(wanted, 1) - wanted->size, wanted->size / kind->size, kind->size,
          kind->compare);
    bool ok = !kind->adds_first || set_difference(host, kind, wanted, found, true, error);
    ok = set_difference(host, kind, found, wanted, false, error) && ok;
    return (kind->adds_first || set_difference(host, kind, wanted, found, true, error)) && ok;
}

/* Takes `wanted` over. */
static bool set_tables(struct host *host, struct routes_state *wanted, struct error *error)
{
    static const struct kind routes = {"route", sizeof(struct routes_route), compare_routes,
                                       set_route, .adds_first = false};
    static const struct kind rules = {"rule", sizeof(struct routes_rule), compare_rules, set_rule,
                                      .adds_first = true};
    bool ok = converge(host, &routes, &host->found.routes, &wanted->routes, error);
    ok = converge(host, &rules, &host->found.rules, &wanted->rules, error) && ok;
    buffer_free(&wanted->routes);
    buffer_free(&wanted->rules);
    return ok;
}

static bool set_address(struct host *host, const struct msg_link *tun,
                        const struct address *address, struct error *error)
{
    struct subnet subnet = address_as_subnet(address);
    struct address_text text = address_format_subnet(&subnet);
    for (size_t i = 0; i < tun->addresses.count; i++) {
        if (strcmp(tun->addresses.items[i], text.text) == 0)
            return true;
    }
    return !address->family || routes_set_address(host->routes, tun->index, &subnet, true) ||
           error_system(error, "cannot give %s the address %s", tun->interface, text.text);
}

static bool set_tun(struct host *host, const struct msg_link *tun, struct error *error)
{
    if (!tun->up && !routes_raise(host->routes, tun->index, TUNNEL_MTU))
        return error_system(error, "cannot bring %s up with IPv6", tun->interface);
    return set_address(host, tun, &host->wish.ipv6, error) &&
           set_address(host, tun, &host->wish.ipv4, error);
}

static void notice_moves(struct host *host)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < host->links.count; i++) {
        const struct msg_link *link = &host->links.items[i];
        for (size_t n = 0; link->up && n < link->addresses.count; n++) {
            const char *address = link->addresses.items[n];
            stamp = XXH3_64bits_withSeed(address, strlen(address), stamp + link->index);
        }
    }
    if (stamp != host->links_stamp)
        host->moved(host->context);
    host->links_stamp = stamp;
}

static bool reconcile(struct host *host, struct error *error)
{
    const struct meshconfig *config = &host->config->mesh;
    arena_reset(&host->arena);
    if (!links_list(host->config, &host->links, &host->arena, error)) {
        host->links.count = 0;
        return false;
    }
    notice_moves(host);
    size_t place = 0;
    while (place < host->links.count &&
           strcmp(host->links.items[place].interface, config->interface) != 0)
        place++;
    if (place == host->links.count)
        return error_set(error, FAULT_FAILED, "%s is gone", config->interface);
    const struct msg_link *tun = &host->links.items[place];
    if (!set_tun(host, tun, error))
        return false;
    if (!routes_read(host->routes, &host->found))
        return error_system(error, "cannot read the routing tables");
    struct routes_state wanted = {0};
    layout_plan(&host->wish, &(struct layout_tun){config->interface, tun->index, config->port},
                &host->found.connected, &wanted);
    return set_tables(host, &wanted, error);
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

struct host *host_open(struct loop *loop, loop_fn *moved, void *context, struct error *error)
{
    struct routes *routes = routes_open(error);
    if (!routes)
        return NULL;
    struct host *host = memory_zeroed(sizeof *host);
    *host = (struct host){loop, routes, .moved = moved, .context = context};
    loop_watch(loop, routes_watch(routes), on_change, host);
    return host;
}

void host_expect_new_tun(struct host *host)
{
    host->tun_is_new = true;
}

void host_close(struct host *host)
{
    struct error error;
    if (!host)
        return;
    if (host->config && routes_read(host->routes, &host->found) &&
        !set_tables(host, &(struct routes_state){0}, &error))
        log_warn("%s", error.text);
    loop_cancel(host->loop, on_timer, host);
    loop_unwatch(host->loop, routes_watch(host->routes));
    routes_close(host->routes);
    buffer_free(&host->found.routes);
    buffer_free(&host->found.rules);
    buffer_free(&host->found.connected);
    layout_wish_free(&host->wish);
    arena_free(&host->arena);
    config_release(host->config);
    free(host);
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

/* Most changes of route are of the next hop alone, which the host never sees. */
bool host_apply(struct host *host, struct config *config, struct layout_wish *wish,
                struct error *error)
{
    struct layout_wish old = host->wish;
    bool same = config == host->config && same_bytes(&old.routed, &wish->routed) &&
                same_bytes(&old.steered, &wish->steered) && same_bytes(&old.nodes, &wish->nodes);
    if (old.ipv4.family && !address_equal(&old.ipv4, &wish->ipv4)) {
        struct subnet address = address_as_subnet(&old.ipv4);
        routes_set_address(host->routes, if_nametoindex(config->mesh.interface), &address, false);
    }
    host->wish = *wish;
    layout_wish_free(&old);
    config_hold(config);
    config_release(host->config);
    host->config = config;
    same = same && !host->tun_is_new;
    host->tun_is_new = false;
    return same || reconcile(host, error);
}

const struct links *host_links(const struct host *host)
{
    return &host->links;
}

bool host_is_shadowed(const struct host *host, const struct subnet *to)
{
    return layout_is_shadowed(to, &host->found.connected);
}
