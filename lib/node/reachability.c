#include "lib/node/reachability.h"

#include "lib/base/text.h"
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
    out->port = port;
    out->wire = wire_parse(endpoint->link);
    return address_parse(endpoint->address, &out->address);
}

void reachability_list(const struct msg_peer *peer, struct reachability_endpoints *out)
{
    uint8_t key[OVERLAY_KEY_SIZE];
    out->count = 0;
    if (peer->mesh_key && text_unhex(key, sizeof key, peer->mesh_key)) {
        struct subnet prefix = overlay_prefix(key);
        struct address address = overlay_address(&prefix.address, OVERLAY_HOST);
        out->overlay = address_format(&address);
        out->items[out->count++] =
            (struct msg_endpoint){out->overlay.text, wire_name(WIRE_MESH), "card"};
    }
    for (size_t i = 0; i < peer->endpoints.count && i < LIMIT_ADDRESSES; i++)
        out->items[out->count++] = peer->endpoints.items[i];
}

bool reachability_possible(const struct msg_view *view, uint16_t own_port,
                           const struct msg_link *link,
                           const struct reachability_endpoint *endpoint)
{
    return address_is_private(&endpoint->address) && leads_to(link, endpoint) &&
           !is_ours(view, own_port, link, endpoint);
}

enum reachability_evidence reachability_evidence(enum wire ours,
                                                 const struct reachability_endpoint *endpoint)
{
    if (!address_is_link_local(&endpoint->address))
        return REACHABILITY_SUBNET;
    return ours == endpoint->wire ? REACHABILITY_SAME_KIND : REACHABILITY_GUESS;
}
