/* Babel's packets (RFC 8966 4), from the IPv6 header on, as a series of plain structs. Router ids,
 * next hops, padding and compression stay in here. */
#pragma once

#include "lib/base/cursor.h"
#include "services/mesh/babel/types.h"

#define TLV_PORT 6696
#define TLV_MAGIC 42
#define TLV_VERSION 2
#define TLV_IP_SIZE 40
#define TLV_HEADERS_SIZE (TLV_IP_SIZE + 8 + 4)
#define TLV_GROUP ((struct address){AF_INET6, {0xff, 0x02, [13] = 1, [15] = 6}})

enum tlv_type {
    TLV_PAD1,
    TLV_ACK_REQUEST = 2,
    TLV_ACK,
    TLV_HELLO,
    TLV_IHU,
    TLV_ROUTER_ID,
    TLV_NEXT_HOP,
    TLV_UPDATE,
    TLV_ROUTE_REQUEST,
    TLV_SEQNO_REQUEST,
};

enum tlv_encoding {
    TLV_AE_WILDCARD,
    TLV_AE_IPV4,
    TLV_AE_IPV6,
    TLV_AE_LINK_LOCAL,
    TLV_AE_IPV4_VIA_IPV6, /* RFC 9229 */
    TLV_ENCODINGS,
};

enum {
    TLV_SUB_TIMESTAMP = 3, /* RFC 9616 */
    TLV_SUB_MANDATORY = 128,
    TLV_SUB_SOURCE = 128, /* RFC 9079 */
    TLV_HELLO_UNICAST = 0x8000,
    TLV_SETS_PREFIX = 0x80,
    TLV_SETS_ROUTER_ID = 0x40,
};

struct tlv {
    enum tlv_type type;
    uint16_t opaque, seqno;
    uint16_t interval; /* centiseconds */
    uint16_t metric;   /* in an IHU, the rxcost */
    uint8_t hops;
    bool unicast, stamped;
    uint32_t stamps[2]; /* a Hello's time; or that time and its arrival, echoed by an IHU */
    uint64_t router_id;
    struct babel_prefix prefix; /* family 0 for a wildcard */
};

struct tlv_reader {
    struct address sender, self;
    struct cursor body;
    uint64_t router_id;                     /* 0 until set */
    struct address defaults[TLV_ENCODINGS]; /* family 0 until set */
    bool has_ipv4_hop;
};

/* False unless it is an intact Babel packet for `self` or the group. The reader points into it. */
bool tlv_read_start(struct tlv_reader *reader, const struct address *self, const uint8_t *packet,
                    size_t size);
/* Skips what must be ignored. False at the end, or at a TLV that overruns the packet. */
bool tlv_read(struct tlv_reader *reader, struct tlv *tlv);

/* Start from {0}. */
struct tlv_writer {
    uint8_t packet[TUNNEL_MTU];
    size_t size; /* of the body */
    uint64_t router_id;
    struct address defaults[TLV_ENCODINGS];
};

/* Whether any one TLV fits, and an acknowledgment request after it. */
bool tlv_write_has_room(const struct tlv_writer *writer);
void tlv_write(struct tlv_writer *writer, const struct tlv *tlv);
/* Completes `packet` and returns its size. The next tlv_write starts another. */
size_t tlv_write_finish(struct tlv_writer *writer, const struct address *from,
                        const struct address *to);
