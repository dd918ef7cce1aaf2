/* Where things are in an IPv4 or IPv6 packet. A view points into the packet, and its offsets have
 * been checked against the packet's size. */
#pragma once

#include <netinet/in.h>

#include "lib/base/cursor.h"
#include "services/mesh/forward/bits.h"

#define IPVIEW_HEADER4 20
#define IPVIEW_HEADER6 40
#define IPVIEW_FRAGMENT_HEADER 8
#define IPVIEW_MIN_MTU6 1280
#define IPVIEW_OPTION_REPORT 0x80 /* in an option's type: if it is unknown, tell the source */
#define IPVIEW_UNKNOWN 255        /* the protocol behind headers that cannot be followed */

struct ipview {
    const uint8_t *data;
    size_t size; /* without any bytes that follow the packet */
    struct bits from, to;
    bool ipv6;
    bool partial;      /* a fragment */
    bool continuation; /* a fragment other than the first, so it has no transport header */
    bool dont_fragment;
    bool has_options; /* a Destination Options header */
    uint8_t hop_limit, traffic_class, protocol;
    size_t payload;           /* the offset of what `protocol` names */
    size_t routing, fragment; /* the offsets of these IPv6 headers, or 0 */
};

bool ipview_read(struct ipview *view, const uint8_t *data, size_t size);
/* The same for what an ICMP error quotes, which may be cut short. */
bool ipview_read_quoted(struct ipview *view, const uint8_t *data, size_t size);

/* The offset of the first destination option that may not be skipped or that overruns its header,
 * among the IPv6 headers before `end`, which is `routing` or `payload`. 0 without one. */
size_t ipview_bad_option(const struct ipview *view, size_t end);

static inline struct cursor ipview_payload(const struct ipview *view)
{
    return cursor_over(view->data + view->payload, view->size - view->payload);
}

/* Whether the payload begins with a header of ICMP, in the packet's own family. */
static inline bool ipview_is_icmp(const struct ipview *view)
{
    return view->protocol == (view->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP) && !view->continuation;
}

/* The packet inside a tunnel packet that is whole, or (`quoted`) as much of it as is there. */
bool ipview_read_inner(struct ipview *inner, const struct ipview *outer, bool quoted);

enum ipview_scope {
    IPVIEW_GLOBAL,
    IPVIEW_LINK,    /* link-local, multicast and broadcast: the mesh routes none of them */
    IPVIEW_INVALID, /* never valid on a wire (RFC 1812 5.3.7, RFC 4291 2.5) */
};

static inline enum ipview_scope ipview_scope(struct bits address, bool ipv6)
{
    unsigned first = address.high >> 56, two = address.high >> 48;
    if (ipv6 && (first == 0xff || two >> 6 == 0xfe80 >> 6))
        return IPVIEW_LINK;
    if (ipv6)
        return address.high ? IPVIEW_GLOBAL : IPVIEW_INVALID;
    if (first >> 4 == 0xe || two == 0xa9fe || address.high >> 32 == UINT32_MAX)
        return IPVIEW_LINK;
    return first == 0 || first == 127 ? IPVIEW_INVALID : IPVIEW_GLOBAL;
}
