/* The messages of Darwin's route socket, as route(4) describes them. No I/O, and no header of
 * Darwin's, so that any system can test it; darwin/route_dump.c checks the numbers. */
#pragma once

#include "lib/base/address.h"
#include "lib/base/buffer.h"

enum bsd_route_kind {
    BSD_ROUTE_REJECT, /* ours: unreachable */
    BSD_ROUTE_TUN,    /* ours: to the TUN */
    BSD_ROUTE_LINK,   /* another's, that no router forwards */
    BSD_ROUTE_GATEWAY,
};

/* The table holds one route for each `to` and `host`, and one more for each interface's scope. */
struct bsd_route {
    struct subnet to;
    enum bsd_route_kind kind;
    unsigned index;
    bool host;   /* it has no mask, and comes before a route with a full one */
    bool scoped; /* only for packets that must leave by that interface */
    bool tunnel; /* it leads into one, or is ours; bsd_route_plan sets this */
};

/* To one of our routes. One to the TUN is a host route if its prefix is of full length. */
struct bsd_route_change {
    struct subnet to;
    uint8_t add, reject;
};

/* struct rt_msghdr. */
struct bsd_route_header {
    uint16_t length;
    uint8_t version, type;
    uint16_t index, padding;
    uint32_t flags, addresses;
    uint32_t rest[19];
};

enum {
    BSD_RTM_VERSION = 5,
    BSD_RTM_ADD = 1,
    BSD_RTM_DELETE = 2,
    BSD_AF_INET = 2,
    BSD_AF_LINK = 18,
    BSD_AF_INET6 = 30,
    BSD_RTA_DST = 1,
    BSD_RTA_GATEWAY = 2,
    BSD_RTA_NETMASK = 4,
    BSD_RTF_UP = 0x1,
    BSD_RTF_GATEWAY = 0x2,
    BSD_RTF_HOST = 0x4,
    BSD_RTF_REJECT = 0x8,
    BSD_RTF_LLINFO = 0x400,
    BSD_RTF_STATIC = 0x800,
    BSD_RTF_BLACKHOLE = 0x1000,
    BSD_RTF_PROTO2 = 0x4000,
    BSD_RTF_PROTO1 = 0x8000,
    BSD_RTF_WASCLONED = 0x20000,
    BSD_RTF_IFSCOPE = 0x1000000,
};

static inline bool bsd_route_is_ours(const struct bsd_route *route)
{
    return route->kind <= BSD_ROUTE_TUN;
}

static inline bool bsd_route_is_full(const struct subnet *to)
{
    return to->prefix == 8 * address_size(&to->address);
}

/* Appends the message that makes the change, for the TUN with that index. */
void bsd_route_encode(const struct bsd_route_change *change, unsigned tun, struct buffer *out);
/* Appends, as struct bsd_route, the IP routes of a dump, but for neighbours and cached hosts. False
 * if the dump is cut short or of another version. */
bool bsd_route_decode(const void *dump, size_t size, struct buffer *out);
