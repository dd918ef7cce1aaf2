/* Reads the routing table itself, and has the helper change it. */
#include "lib/os/routes.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/bsd_route_plan.h"
#include "lib/os/darwin/helper_client.h"
#include "lib/os/darwin/route_dump.h"
#include "lib/os/posix/udp_egress.h"
#include "lib/os/socket.h"

const struct routes_limits routes_limits = {.system = "macOS",
                                            .no_source_routes = true,
                                            .no_nat = true,
                                            .utun_names = true,
                                            .ipv4_needs_address = true};

struct routes {
    int watch;
    struct bsd_route_host host;
    struct address ipv4; /* that we gave the TUN */
    char problem[256];
};

/* The table as of the last change, for the threads that send. The lock is a leaf. */
static pthread_rwlock_t egress_lock = PTHREAD_RWLOCK_INITIALIZER;
static struct buffer egress_table;

static int choose_egress(const struct address *to, unsigned heard_on)
{
    pthread_rwlock_rdlock(&egress_lock);
    int index = bsd_route_egress(&egress_table, to, heard_on);
    pthread_rwlock_unlock(&egress_lock);
    return index;
}

static void swap_egress_table(struct buffer *table)
{
    pthread_rwlock_wrlock(&egress_lock);
    struct buffer old = egress_table;
    egress_table = *table;
    *table = old;
    pthread_rwlock_unlock(&egress_lock);
}

struct routes *routes_open(struct error *error)
{
    int watch = socket_open(PF_ROUTE, SOCK_RAW);
    if (watch < 0) {
        error_system(error, "cannot watch the routing table");
        return NULL;
    }
    struct routes *routes = memory_zeroed(sizeof *routes);
    routes->watch = watch;
    udp_egress_set(choose_egress);
    return routes;
}

void routes_close(struct routes *routes)
{
    udp_egress_set(NULL);
    helper_client_close();
    close(routes->watch);
    buffer_free(&routes->host.found);
    buffer_free(&routes->host.connected);
    free(routes);
}

bool routes_lock(struct routes *routes, struct error *error)
{
    (void)routes;
    return helper_client_ask(&(struct mesh_helper_request){.action = MESH_HELPER_LOCK}, NULL,
                             "lock the routing table", error);
}

int routes_watch(const struct routes *routes)
{
    return routes->watch;
}

/* From the addresses, since a link that comes up has no route while one of ours is in its place. */
static bool read_connected(struct bsd_route_host *host, struct error *error)
{
    struct arena arena = {0};
    struct devices devices;
    bool ok = links_scan(&devices, &arena, error);
    host->connected.size = 0;
    for (size_t i = 0; ok && i < devices.count; i++) {
        const struct device *device = &devices.items[i];
        if (device->up && device->address_count)
            buffer_add(&host->connected, device->addresses,
                       device->address_count * sizeof *device->addresses);
    }
    arena_free(&arena);
    return ok;
}

/* With nothing to change it still asks once, and so notices a helper that has gone. */
static bool make_changes(const struct buffer *changes, struct error *error)
{
    struct mesh_helper_request request = {.action = MESH_HELPER_ROUTES};
    size_t at = 0;
    bool ok = true;
    do {
        size_t size = changes->size - at;
        size = size < sizeof request.changes ? size : sizeof request.changes;
        request.change_count = (uint32_t)(size / sizeof *request.changes);
        if (size)
            memcpy(request.changes, changes->data + at, size);
        ok = helper_client_ask(&request, NULL, "change a route", error) && ok;
        at += size;
    } while (at < changes->size && (ok || error->cause != CAUSE_CLOSED));
    return ok;
}

static bool converge(struct routes *routes, const struct routes_desired *desired,
                     struct error *error)
{
    if (!route_dump(&routes->host.found))
        return error_system(error, "cannot read the routing table");
    struct bsd_route_plan plan = bsd_route_plan(desired, &routes->host);
    *routes->problem = '\0';
    if (plan.lost.address.family)
        snprintf(routes->problem, sizeof routes->problem,
                 "another program's host route takes %s from the mesh; see `netstat -rn`",
                 address_format(&plan.lost.address).text);
    swap_egress_table(&plan.table);
    bool ok = make_changes(&plan.changes, error);
    bsd_route_plan_free(&plan);
    return ok;
}

static bool has_address(const struct device *tun, const struct address *address)
{
    for (size_t i = 0; i < tun->address_count; i++) {
        if (address_equal(&tun->addresses[i].address, address))
            return true;
    }
    return !address->family;
}

/* An IPv4 route keeps the source address that it was made with, so those go first. */
static bool give_addresses(struct routes *routes, const struct routes_desired *desired,
                           const struct device *tun, struct error *error)
{
    if (tun->up && has_address(tun, &desired->ipv6) && has_address(tun, &desired->ipv4) &&
        address_equal(&routes->ipv4, &desired->ipv4))
        return true;
    struct routes_desired without = *desired;
    without.ipv4 = (struct address){0};
    if (routes->ipv4.family)
        converge(routes, &without, error);
    struct mesh_helper_request request = {.action = MESH_HELPER_ADDRESSES,
                                          .mtu = desired->mtu,
                                          .ipv6 = desired->ipv6,
                                          .ipv4 = desired->ipv4};
    routes->ipv4 = desired->ipv4;
    return helper_client_ask(&request, NULL, "give the utun its addresses", error);
}

bool routes_apply(struct routes *routes, const struct routes_desired *desired,
                  const struct device *tun, const struct devices *tunnels, struct error *error)
{
    routes->host.tun = tun->index;
    routes->host.tunnels = tunnels;
    bool ok = read_connected(&routes->host, error) && give_addresses(routes, desired, tun, error) &&
              converge(routes, desired, error);
    routes->host.tunnels = NULL;
    /* The kernel announces a change that failed too, which would bring the next try at once. */
    if (!ok)
        links_watch_clear(routes->watch);
    return ok;
}

bool routes_clear(struct routes *routes, struct error *error)
{
    return converge(routes, NULL, error);
}

void routes_list_installed(struct routes *routes, struct buffer *out)
{
    route_dump(&routes->host.found);
    const struct bsd_route *route = (const void *)routes->host.found.data;
    for (size_t i = 0; i < routes->host.found.size / sizeof *route; i++) {
        struct routes_prefix prefix = {route[i].to,
                                       .from.address.family = route[i].to.address.family};
        if (route[i].kind == BSD_ROUTE_REJECT)
            buffer_add(out, &prefix, sizeof prefix);
    }
}

bool routes_is_connected(const struct routes *routes, const struct subnet *to)
{
    return bsd_route_is_connected(&routes->host, to);
}

const char *routes_problem(const struct routes *routes)
{
    return routes->problem;
}
