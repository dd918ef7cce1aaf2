#include "services/mesh/underlay.h"

#include "lib/base/memory.h"
#include "lib/node/reachability.h"

struct search {
    struct msg_view view;
    uint16_t own_port;
    struct underlay_paths paths;
};

static void add(struct search *search, const struct address *address, uint16_t port, unsigned index)
{
    struct underlay_paths *paths = &search->paths;
    for (size_t i = 0; i < paths->count; i++) {
        const struct tunnel_path *path = &paths->items[i];
        if (address_equal(&path->remote, address) && path->port == port && path->index == index &&
            !path->local_port)
            return;
    }
    if (paths->count < IKE_PATHS_MAX)
        paths->items[paths->count++] = (struct tunnel_path){*address, port, .index = index};
}

static bool read_endpoint(const struct msg_peer *peer, size_t place,
                          struct reachability_endpoint *out)
{
    uint16_t port = peer->mesh_port ? (uint16_t)peer->mesh_port : MESHCONFIG_PORT;
    return reachability_parse(&peer->endpoints.items[place], port, out) &&
           wire_is_physical(out->wire);
}

static void add_on_link(struct search *search, const struct msg_link *link,
                        const struct msg_peer *peer, enum reachability_evidence evidence)
{
    enum wire wire = wire_parse(link->kind);
    for (size_t i = 0; peer && wire_is_physical(wire) && i < peer->endpoints.count; i++) {
        struct reachability_endpoint endpoint;
        if (read_endpoint(peer, i, &endpoint) &&
            reachability_evidence(wire, &endpoint) == evidence &&
            reachability_possible(&search->view, search->own_port, link, &endpoint))
            add(search, &endpoint.address, endpoint.port,
                evidence == REACHABILITY_SUBNET ? 0 : (unsigned)link->index);
    }
}

/* A hotel's Wi-Fi may use a tailnet's range, so a subnet of our own links decides first. */
static bool must_not_dial(const struct search *search, const struct address *address, uint16_t port)
{
    if (address_is_loopback(address))
        return port == search->own_port;
    bool on_wire = false;
    for (size_t i = 0; i < search->view.links.count; i++) {
        const struct msg_link *link = &search->view.links.items[i];
        enum wire wire = wire_parse(link->kind);
        for (size_t n = 0; n < link->addresses.count; n++) {
            struct subnet ours;
            if (!address_parse_subnet(link->addresses.items[n], &ours) ||
                !address_in_subnet(address, &ours))
                continue;
            if (wire == WIRE_MESH || wire == WIRE_TAILNET || wire == WIRE_IGNORE ||
                (address_equal(&ours.address, address) && port == search->own_port))
                return true;
            on_wire = on_wire || wire_is_physical(wire);
        }
    }
    return overlay_contains(address) || (!on_wire && address_is_tailnet(address));
}

static void add_routed(struct search *search, const struct address *address, uint16_t port)
{
    if (!address_is_link_local(address) && !must_not_dial(search, address, port))
        add(search, address, port, 0);
}

/* IPv4 goes first: only a tunnel on it tells this node what its NAT does. */
static void add_resolved(struct search *search, const struct member *member, int family)
{
    for (size_t i = 0; i < member->resolved_count; i++) {
        if (member->resolved[i].family == family)
            add_routed(search, &member->resolved[i], member->info.endpoint.port);
    }
}

/* A node whose only link is `lo` sends nothing to addresses that nobody configured. */
static bool has_physical_address(const struct links *links)
{
    for (size_t i = 0; i < links->count; i++) {
        const struct msg_link *link = &links->items[i];
        struct subnet first;
        if (link->up && wire_is_physical(wire_parse(link->kind)) && link->addresses.count &&
            address_parse_subnet(link->addresses.items[0], &first) &&
            !address_is_loopback(&first.address))
            return true;
    }
    return false;
}

struct underlay_paths underlay_find(const struct links *links, uint16_t own_port,
                                    const struct member *member)
{
    struct search search = {.view.links = {links->items, links->count}, .own_port = own_port};
    const struct msg_peer *peer = member->info.peer;
    if (member->answered.port)
        search.paths.items[search.paths.count++] = member->answered;
    for (size_t i = 0; i < links->count; i++) {
        add_on_link(&search, &links->items[i], peer, REACHABILITY_SUBNET);
        add_on_link(&search, &links->items[i], peer, REACHABILITY_SAME_KIND);
    }
    /* However many addresses it has here, its endpoint gets a turn. */
    if (search.paths.count > IKE_PATHS_MAX / 2)
        search.paths.count = IKE_PATHS_MAX / 2;
    add_resolved(&search, member, AF_INET);
    add_resolved(&search, member, AF_INET6);
    if (!peer)
        return search.paths;
    if (member->path.port)
        add_routed(&search, &member->path.remote, member->path.port);
    for (size_t i = 0; has_physical_address(links) && i < peer->endpoints.count; i++) {
        struct reachability_endpoint endpoint;
        if (read_endpoint(peer, i, &endpoint) && !address_is_loopback(&endpoint.address))
            add_routed(&search, &endpoint.address, endpoint.port);
    }
    for (size_t i = 0; i < links->count; i++)
        add_on_link(&search, &links->items[i], peer, REACHABILITY_GUESS);
    return search.paths;
}

static bool is_wire(const struct msg_link *link)
{
    return link->up && wire_is_physical(wire_parse(link->kind));
}

static enum nat_rank rank_of_link(const struct msg_link *link)
{
    enum wire wire = wire_parse(link->kind);
    return wire == WIRE_THUNDERBOLT ? NAT_RANK_THUNDERBOLT
           : wire == WIRE_ETHERNET  ? NAT_RANK_ETHERNET
                                    : NAT_RANK_WIFI;
}

/* Whether the link has that address, or unless `exactly` a subnet that holds it. */
static bool link_has(const struct msg_link *link, const struct address *address, bool exactly)
{
    for (size_t i = 0; i < link->addresses.count; i++) {
        struct subnet ours;
        if (address_parse_subnet(link->addresses.items[i], &ours) &&
            (exactly ? address_equal(&ours.address, address) : address_in_subnet(address, &ours)))
            return true;
    }
    return false;
}

bool underlay_is_own(const struct links *links, const struct address *address)
{
    for (size_t i = 0; i < links->count; i++) {
        if (link_has(&links->items[i], address, true))
            return true;
    }
    return false;
}

static bool is_one_host(const struct address *address)
{
    static const struct subnet others[] = {
        {{AF_INET, {0}}, 8}, {{AF_INET, {224}}, 3}, {{AF_INET6, {0}}, 8}, {{AF_INET6, {0xff}}, 8}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (address_in_subnet(address, &others[i]))
            return false;
    }
    return !address_is_loopback(address);
}

enum nat_rank underlay_rank(const struct links *links, const struct tunnel_path *path)
{
    const struct search search = {.view.links = {links->items, links->count}};
    const struct address *remote = &path->remote;
    bool link_local = address_is_link_local(remote);
    if (!is_one_host(remote) || (!link_local && (underlay_is_own(links, remote) ||
                                                 must_not_dial(&search, remote, path->port))))
        return NAT_RANK_FORBIDDEN;
    for (size_t i = 0; i < links->count; i++) {
        const struct msg_link *link = &links->items[i];
        if (is_wire(link) &&
            (path->index ? path->index == link->index : link_has(link, remote, false)) &&
            (!path->local.family || link_has(link, &path->local, true)))
            return rank_of_link(link);
    }
    return link_local                   ? NAT_RANK_FORBIDDEN
           : address_is_private(remote) ? NAT_RANK_PRIVATE
                                        : NAT_RANK_PUBLIC;
}

enum nat_rank underlay_best_rank(const struct links *links)
{
    for (size_t i = 0; i < links->count; i++) {
        const struct msg_link *link = &links->items[i];
        struct subnet first;
        if (is_wire(link) && link->addresses.count &&
            address_parse_subnet(link->addresses.items[0], &first) &&
            !address_is_loopback(&first.address))
            return rank_of_link(link);
    }
    return NAT_RANK_PRIVATE;
}

size_t underlay_own_endpoints(const struct links *links, uint16_t port, struct nat_endpoint *out,
                              size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < links->count; i++) {
        const struct msg_link *link = &links->items[i];
        for (size_t n = 0; is_wire(link) && n < link->addresses.count && count < most; n++) {
            struct subnet ours;
            if (address_parse_subnet(link->addresses.items[n], &ours) &&
                is_one_host(&ours.address) && !address_is_link_local(&ours.address))
                out[count++] = (struct nat_endpoint){ours.address, port};
        }
    }
    return count;
}
