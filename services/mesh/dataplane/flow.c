#include "services/mesh/dataplane/flow.h"

#include "services/mesh/forward/ipview.h"

#define FLOW_LABEL_MASK 0xfffff
#define PROTOCOL_DCCP 33
#define PROTOCOL_UDPLITE 136

static bool has_ports(uint8_t protocol)
{
    return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP ||
           protocol == PROTOCOL_UDPLITE || protocol == PROTOCOL_DCCP;
}

/* The first four bytes of the transport header, if this packet has them. */
static const uint8_t *transport(const struct ipview *view)
{
    struct cursor payload = ipview_payload(view);
    return view->continuation ? NULL : cursor_take(&payload, 4);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Where ports are out of sight, as in a steered packet, the flow label stands for them. */
uint32_t flow_hash(const uint8_t *packet, size_t size, uint64_t seed)
{
    struct ipview view;
    if (!ipview_read(&view, packet, size))
        return 0;
    const uint8_t *ports = has_ports(view.protocol) && !view.partial ? transport(&view) : NULL;
    uint64_t hash = mix(mix(seed, view.from.high), view.to.high);
    if (view.ipv6)
        hash = mix(mix(hash, view.from.low), view.to.low);
    if (ports)
        hash = mix(hash, (uint64_t)be_get32(ports) << 8 | view.protocol);
    else if (view.ipv6)
        hash = mix(hash, be_get32(packet) & FLOW_LABEL_MASK);
    return (uint32_t)mix(hash, seed);
}

/* ICMP's type and code stand for both ports (RFC 7296 3.13.1). */
static bool port_matches(const struct ipview *view, bool source,
                         const struct tunnel_selector *selector)
{
    if (selector->first_port == 0 && selector->last_port == UINT16_MAX)
        return true;
    bool icmp = ipview_is_icmp(view);
    const uint8_t *ports = icmp || has_ports(view->protocol) ? transport(view) : NULL;
    if (!ports)
        return selector->first_port == UINT16_MAX && selector->last_port == 0; /* OPAQUE */
    uint16_t port = be_get16(ports + (icmp || source ? 0 : 2));
    return port >= selector->first_port && port <= selector->last_port;
}

static bool end_matches(const struct ipview *view, bool source, const struct tunnel_selectors *all)
{
    struct bits address = source ? view->from : view->to;
    for (size_t i = 0; i < all->count; i++) {
        const struct tunnel_selector *selector = &all->items[i];
        if (selector->first.family == (view->ipv6 ? AF_INET6 : AF_INET) &&
            !bits_less(address, bits_of(&selector->first)) &&
            !bits_less(bits_of(&selector->last), address) &&
            (!selector->protocol || selector->protocol == view->protocol) &&
            port_matches(view, source, selector))
            return true;
    }
    return false;
}

bool flow_is_selected(const uint8_t *packet, size_t size, const struct tunnel_selectors *sources,
                      const struct tunnel_selectors *destinations)
{
    struct ipview view;
    return ipview_read(&view, packet, size) && end_matches(&view, true, sources) &&
           end_matches(&view, false, destinations);
}
