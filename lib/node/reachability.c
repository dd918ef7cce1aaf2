#include "lib/node/reachability.h"

#include <string.h>

#include "lib/base/text.h"
#include "proto/card.h"
#include "proto/overlay.h"

static bool is_overlay(enum wire wire)
{
    return wire == WIRE_MESH || wire == WIRE_TAILNET;
}

static bool covers(const struct subnet *ours, const struct address *address)
{
    return address_in_subnet(address, ours);
}

static bool equals(const struct subnet *ours, const struct address *address)
{
    return address_equal(&ours->address, address);
}

static bool can_send_to(const struct subnet *ours, const struct address *address)
{
    return ours->address.family == address->family && !address_is_link_local(&ours->address);
}

static bool any_address(const struct msg_link *link,
                        bool (*test)(const struct subnet *, const struct address *),
                        const struct address *address)
{
    for (size_t i = 0; i < link->addresses.count; i++) {
        struct subnet ours;
        if (address_parse_subnet(link->addresses.items[i], &ours) && test(&ours, address))
            return true;
    }
    return false;
}

/* Ignored links count: both machines may have docker0 at one address. */
static bool is_ours(const struct msg_view *view, uint16_t own_port, const struct msg_link *link,
                    const struct reachability_endpoint *endpoint)
{
    const struct address *address = &endpoint->address;
    if (address_is_loopback(address))
        return endpoint->port == own_port;
    if (address->family == AF_INET6 && address_is_link_local(address))
        return any_address(link, equals, address);
    for (size_t i = 0; i < view->links.count; i++) {
        if (any_address(&view->links.items[i], equals, address))
            return true;
    }
    return false;
}

static bool leads_to(const struct msg_link *link, const struct reachability_endpoint *endpoint)
{
    enum wire ours = wire_parse(link->kind);
    const struct address *address = &endpoint->address;
    if (!link->up || !wire_is_known(ours) || (is_overlay(ours) && address_is_link_local(address)))
        return false;
    /* An overlay routes, so its addresses need no common subnet. Nor does a common subnet make one
     * reachable without it: a hotel's Wi-Fi may use 100.64.0.0/10. */
    if (is_overlay(endpoint->wire))
        return ours == endpoint->wire && any_address(link, can_send_to, address);
    return any_address(link, covers, address);
}

bool reachability_parse(const struct msg_endpoint *endpoint, uint16_t port,
                        struct reachability_endpoint *out)
{
    *out = (struct reachability_endpoint){.port = port,
                                          .wire = wire_parse(endpoint->link),
                                          .earlier = strcmp(endpoint->source, "earlier") == 0,
                                          .named = strcmp(endpoint->source, CARD_SOURCE_AT) == 0};
    return address_parse(endpoint->address, &out->address);
}

static uint16_t port_at(const struct msg_peer *peer)
{
    struct arena arena = {0};
    uint16_t port = (uint16_t)peer->port;
    hostport_parse(peer->at, &(const char *){NULL}, &port, &arena, &(struct error){0});
    arena_free(&arena);
    return port;
}

void reachability_list(const struct msg_peer *peer, struct reachability_endpoints *out)
{
    uint8_t key[OVERLAY_KEY_SIZE];
    uint16_t port = (uint16_t)peer->port;
    out->count = 0;
    if (peer->mesh_key && text_unhex(key, sizeof key, peer->mesh_key)) {
        struct subnet prefix = overlay_prefix(key);
        out->items[out->count++] = (struct reachability_endpoint){
            .address = overlay_address(&prefix.address, OVERLAY_HOST),
            .port = port,
            .wire = WIRE_MESH};
    }
    for (size_t i = 0; i < peer->endpoints.count && i < LIMIT_ADDRESSES; i++) {
        struct reachability_endpoint *endpoint = &out->items[out->count];
        out->count += reachability_parse(&peer->endpoints.items[i], port, endpoint);
        if (endpoint->named)
            endpoint->port = port_at(peer);
    }
}

static bool may_dial(const struct reachability_endpoint *endpoint)
{
    return endpoint->named || address_is_private(&endpoint->address);
}

static bool is_in_use(const struct msg_link *link)
{
    return link->up && wire_is_known(wire_parse(link->kind));
}

bool reachability_is_on_link(const struct msg_link *link, const struct address *address)
{
    return any_address(link, covers, address);
}

bool reachability_needs_router(const struct msg_view *view,
                               const struct reachability_endpoint *endpoint)
{
    const struct address *address = &endpoint->address;
    bool on_network = endpoint->wire == WIRE_ETHERNET || endpoint->wire == WIRE_WIFI;
    if (!may_dial(endpoint) || !(on_network || endpoint->named) || endpoint->earlier ||
        address_is_link_local(address) || address_is_loopback(address))
        return false;
    for (size_t i = 0; i < view->links.count; i++) {
        if (view->links.items[i].up && reachability_is_on_link(&view->links.items[i], address))
            return false;
    }
    return true;
}

unsigned reachability_link_with(const struct msg_view *view, const struct address *own)
{
    for (size_t i = 0; i < view->links.count; i++) {
        const struct msg_link *link = &view->links.items[i];
        if (is_in_use(link) && any_address(link, equals, own))
            return (unsigned)link->index;
    }
    return 0;
}

bool reachability_possible(const struct msg_view *view, uint16_t own_port,
                           const struct msg_link *link,
                           const struct reachability_endpoint *endpoint)
{
    return may_dial(endpoint) &&
           (endpoint->via ? endpoint->via == link->index : leads_to(link, endpoint)) &&
           !is_ours(view, own_port, link, endpoint);
}

enum reachability_evidence reachability_evidence(enum wire ours,
                                                 const struct reachability_endpoint *endpoint)
{
    if (endpoint->via)
        return REACHABILITY_ROUTED;
    if (!address_is_link_local(&endpoint->address))
        return REACHABILITY_SUBNET;
    return ours == endpoint->wire ? REACHABILITY_SAME_KIND : REACHABILITY_GUESS;
}
