/* Where things are in an IPv4 or IPv6 packet. A view points into the packet, and its offsets have
 * been checked against the packet's size. */
#pragma once

#include <netinet/in.h>

#include "lib/cursor.h"
#include "services/mesh/forward/bits.h"

#define IPVIEW_HEADER4 20
#define IPVIEW_HEADER6 40
#define IPVIEW_FRAGMENT_HEADER 8
#define IPVIEW_MIN_MTU6 1280
#define IPVIEW_UNKNOWN 255 /* the protocol behind headers that cannot be followed */

struct ipview {
    const uint8_t *data;
    size_t size; /* without any bytes that follow the packet */
    struct bits from, to;
    bool ipv6;
    bool partial;      /* a fragment */
    bool continuation; /* a fragment other than the first, so it has no transport header */
    bool dont_fragment;
    uint8_t hop_limit, traffic_class, protocol;
    size_t payload;           /* the offset of what `protocol` names */
    size_t routing, fragment; /* the offsets of these IPv6 headers, or 0 */
};

bool ipview_read(struct ipview *view, const uint8_t *data, size_t size);
/* The same for what an ICMP error quotes, which may be cut short. */
bool ipview_read_quoted(struct ipview *view, const uint8_t *data, size_t size);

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
