#include "services/mesh/search_ports.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/os/random.h"
#include "lib/os/socket.h"
#include "lib/os/udp.h"
#include "services/mesh/nat/constants.h"
#include "services/mesh/routing.h"

#define BLOCKS (NAT_SEARCH_RANGE / NAT_SEARCH_PORTS)
#define HOP_LIMIT 64
#define UNUSED_MS 15000 /* for a tunnel to come up on a kept port */

struct open_port {
    struct search_ports *all;
    struct udp_port udp; /* without a socket if it is closed or kept */
};

struct search_ports {
    struct mesh *mesh;
    search_ports_fn *arrived;
    void *context;
    struct open_port *open; /* NAT_SEARCH_PORTS of them, or NULL */
    uint8_t *slot;
};

struct search_ports *search_ports_new(struct mesh *mesh, search_ports_fn *arrived, void *context)
{
    struct search_ports *ports = memory_zeroed(sizeof *ports);
    *ports = (struct search_ports){mesh, arrived, .context = context};
    return ports;
}

static bool is_kept(const struct mesh *mesh, uint16_t number)
{
    for (size_t i = 0; i < mesh->ports.kept_count; i++) {
        if (mesh->ports.kept[i] == number)
            return true;
    }
    return false;
}

static bool is_in_use(const struct mesh *mesh, uint16_t number)
{
    for (size_t i = 0; i < mesh->members.count; i++) {
        const struct member *member = mesh->members.list[i];
        if (member->state != IKE_DOWN && member->path.local_port == number)
            return true;
    }
    return false;
}

static void close_unused(void *context)
{
    struct search_ports *ports = context;
    struct mesh *mesh = ports->mesh;
    struct mesh_ports *held = &mesh->ports;
    for (size_t i = held->kept_count; i--;) {
        if (is_in_use(mesh, held->kept[i]))
            continue;
        dataplane_remove_port(mesh->plane, held->kept[i]);
        held->kept[i] = held->kept[--held->kept_count];
        mesh->routes_are_stale = true;
        mesh_tick_soon(mesh);
    }
    if (held->kept_count)
        loop_after(mesh->loop, UNUSED_MS, close_unused, ports);
}

void search_ports_close(struct search_ports *ports)
{
    for (size_t i = 0; ports->open && i < NAT_SEARCH_PORTS; i++) {
        struct udp_port *udp = &ports->open[i].udp;
        if (udp->socket_count)
            loop_unwatch(ports->mesh->loop, udp->sockets[0]);
        udp_close(udp);
    }
    free(ports->open);
    ports->open = NULL;
    ports->mesh->ports.first = 0;
    ports->mesh->routes_are_stale = true;
}

void search_ports_free(struct search_ports *ports)
{
    search_ports_close(ports);
    loop_cancel(ports->mesh->loop, close_unused, ports);
    free(ports->slot);
    free(ports);
}

/* The call may close every port. */
static void on_readable(void *context)
{
    const struct open_port *port = context;
    struct search_ports *ports = port->all;
    struct udp_received got;
    if (!udp_receive(port->udp.sockets[0], ports->slot, &got, 1))
        return;
    struct tunnel_path path = {got.path.remote, got.path.port, got.path.local,
                               .local_port = port->udp.number};
    ports->arrived(ports->context, &path, got.batch.bytes,
                   got.batch.step < got.batch.size ? got.batch.step : got.batch.size);
}

static bool open_block(struct search_ports *ports, uint16_t first, struct error *error)
{
    ports->open = memory_zeroed(NAT_SEARCH_PORTS * sizeof *ports->open);
    for (size_t i = 0; i < NAT_SEARCH_PORTS; i++) {
        struct open_port *port = &ports->open[i];
        port->all = ports;
        if (is_kept(ports->mesh, (uint16_t)(first + i)))
            continue;
        if (!udp_open(&port->udp, (uint16_t)(first + i), 0, error)) {
            search_ports_close(ports);
            return false;
        }
        loop_watch(ports->mesh->loop, port->udp.sockets[0], on_readable, port);
    }
    return true;
}

/* The rules come first, or a probe could take a route that leads into a tunnel. */
uint16_t search_ports_open(struct search_ports *ports)
{
    struct mesh *mesh = ports->mesh;
    struct error error = {.cause = CAUSE_IN_USE};
    uint8_t start;
    random_bytes(&start, sizeof start);
    if (!ports->slot)
        ports->slot = memory_resize(NULL, UDP_SLOT_SIZE, 1);
    for (size_t i = 0; i < BLOCKS && !mesh->ports.first && error.cause == CAUSE_IN_USE; i++) {
        uint16_t first =
            (uint16_t)(NAT_SEARCH_FIRST_PORT + (start + i) % BLOCKS * NAT_SEARCH_PORTS);
        mesh->ports.first = open_block(ports, first, &error) ? first : 0;
    }
    if (mesh->ports.first && routing_apply(mesh, &error))
        return mesh->ports.first;
    log_warn("cannot open ports for hole punching: %s", error.text);
    search_ports_close(ports);
    return 0;
}

static struct udp_port *find_open(const struct search_ports *ports, uint16_t number)
{
    unsigned place = (unsigned)number - ports->mesh->ports.first;
    return ports->open && place < NAT_SEARCH_PORTS && ports->open[place].udp.socket_count
               ? &ports->open[place].udp
               : NULL;
}

/* For IPv4 on an IPv6 socket, Linux heeds the first and Darwin the second. */
static void limit_hops(int fd, unsigned hops)
{
    socket_set_option(fd, IPPROTO_IP, IP_TTL, hops ? (int)hops : HOP_LIMIT);
    socket_set_option(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, hops ? (int)hops : HOP_LIMIT);
}

bool search_ports_keep(struct search_ports *ports, uint16_t number)
{
    struct mesh *mesh = ports->mesh;
    struct udp_port *udp = find_open(ports, number);
    if (!is_kept(mesh, number)) {
        if (!udp || mesh->ports.kept_count == COUNT_OF(mesh->ports.kept))
            return false;
        int fd = udp->sockets[0];
        if (!dataplane_add_port(mesh->plane, udp))
            return false;
        loop_unwatch(mesh->loop, fd);
        limit_hops(fd, 0);
        mesh->ports.kept[mesh->ports.kept_count++] = number;
    }
    loop_after(mesh->loop, UNUSED_MS, close_unused, ports);
    return true;
}

void search_ports_send(struct search_ports *ports, const struct tunnel_path *path, unsigned hops,
                       const uint8_t *bytes, size_t size)
{
    const struct udp_port *udp = find_open(ports, path->local_port);
    if (udp)
        limit_hops(udp->sockets[0], hops);
    if (udp)
        udp_send(udp, udp->sockets[0],
                 &(struct udp_path){path->remote, path->port, path->local, .index = path->index},
                 &(struct udp_batch){.bytes = bytes, .size = size, .step = size}, 1);
    else
        dataplane_send_datagram(ports->mesh->plane, path, bytes, size);
}
