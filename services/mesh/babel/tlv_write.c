#include <assert.h>
#include <netinet/in.h>
#include <string.h>

#include "services/mesh/babel/tlv.h"
#include "services/mesh/common/checksum.h"

/* A Router-Id, a source-specific IPv6 Update and an Acknowledgment Request. */
#define ROOM_NEEDED (12 + 12 + 16 + 19 + 8)
#define NETWORK_CONTROL 0xc0 /* the traffic class */

static uint8_t *put(uint8_t *at, uint64_t number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        at[i] = (uint8_t)(number >> 8 * (size - 1 - i));
    return at + size;
}

static uint8_t *put_bytes(uint8_t *at, const uint8_t *bytes, size_t size)
{
    memcpy(at, bytes, size);
    return at + size;
}

static size_t size_of(const struct subnet *subnet)
{
    return (subnet->prefix + 7) / 8;
}

static uint8_t *put_prefix(uint8_t *at, const struct babel_prefix *prefix, size_t omitted)
{
    at = put_bytes(at, prefix->to.address.bytes + omitted, size_of(&prefix->to) - omitted);
    if (!prefix->from.prefix)
        return at;
    at = put(at, TLV_SUB_SOURCE, 1);
    at = put(at, 1 + size_of(&prefix->from), 1);
    at = put(at, prefix->from.prefix, 1);
    return put_bytes(at, prefix->from.address.bytes, size_of(&prefix->from));
}

static uint8_t *put_stamps(uint8_t *at, const struct tlv *tlv, size_t count)
{
    if (!tlv->stamped)
        return at;
    at = put(put(at, TLV_SUB_TIMESTAMP, 1), 4 * count, 1);
    for (size_t i = 0; i < count; i++)
        at = put(at, tlv->stamps[i], 4);
    return at;
}

/* A tunnel has no IPv4 address, so Updates use AE 4; requests never do (RFC 9229 2.1, 2.3). */
static enum tlv_encoding encoding_of(const struct tlv *tlv)
{
    if (tlv->prefix.to.address.family == AF_INET)
        return tlv->type == TLV_UPDATE ? TLV_AE_IPV4_VIA_IPV6 : TLV_AE_IPV4;
    return tlv->prefix.to.address.family ? TLV_AE_IPV6 : TLV_AE_WILDCARD;
}

static uint8_t *put_update(struct tlv_writer *writer, uint8_t *at, const struct tlv *tlv)
{
    const struct subnet *to = &tlv->prefix.to;
    struct address *base = &writer->defaults[encoding_of(tlv)];
    /* Only IPv6 is compressed: IPv4 would save three bytes at most. */
    bool compressed = to->address.family == AF_INET6;
    size_t omitted = 0;
    while (compressed && base->family && omitted < size_of(to) &&
           base->bytes[omitted] == to->address.bytes[omitted])
        omitted++;
    *base = to->address;
    at = put(put(at, encoding_of(tlv), 1), compressed ? TLV_SETS_PREFIX : 0, 1);
    at = put(put(at, to->prefix, 1), omitted, 1);
    at = put(put(put(at, tlv->interval, 2), tlv->seqno, 2), tlv->metric, 2);
    return put_prefix(at, &tlv->prefix, omitted);
}

static uint8_t *put_body(struct tlv_writer *writer, uint8_t *at, const struct tlv *tlv)
{
    switch (tlv->type) {
    case TLV_ACK_REQUEST:
        return put(put(put(at, 0, 2), tlv->opaque, 2), tlv->interval, 2);
    case TLV_ACK:
        return put(at, tlv->opaque, 2);
    case TLV_HELLO:
        at = put(at, tlv->unicast ? TLV_HELLO_UNICAST : 0, 2);
        return put_stamps(put(put(at, tlv->seqno, 2), tlv->interval, 2), tlv, 1);
    case TLV_IHU: /* AE 0 will do on a point-to-point link (4.6.6) */
        return put_stamps(put(put(put(at, 0, 2), tlv->metric, 2), tlv->interval, 2), tlv, 2);
    case TLV_ROUTER_ID:
        return put(put(at, 0, 2), tlv->router_id, 8);
    case TLV_UPDATE:
        return put_update(writer, at, tlv);
    case TLV_ROUTE_REQUEST:
        at = put(put(at, encoding_of(tlv), 1), tlv->prefix.to.prefix, 1);
        return put_prefix(at, &tlv->prefix, 0);
    case TLV_SEQNO_REQUEST:
        at = put(put(at, encoding_of(tlv), 1), tlv->prefix.to.prefix, 1);
        at = put(put(put(at, tlv->seqno, 2), tlv->hops, 1), 0, 1);
        return put_prefix(put(at, tlv->router_id, 8), &tlv->prefix, 0);
    default:
        return at;
    }
}

static void append(struct tlv_writer *writer, const struct tlv *tlv)
{
    uint8_t *start = writer->packet + TLV_HEADERS_SIZE + writer->size;
    size_t size = put_body(writer, start + 2, tlv) - start;
    put(put(start, tlv->type, 1), size - 2, 1);
    writer->size += size;
}

bool tlv_write_has_room(const struct tlv_writer *writer)
{
    return TLV_HEADERS_SIZE + writer->size + ROOM_NEEDED <= sizeof writer->packet;
}

void tlv_write(struct tlv_writer *writer, const struct tlv *tlv)
{
    assert(tlv_write_has_room(writer) ||
           (tlv->type == TLV_ACK_REQUEST && TLV_HEADERS_SIZE + writer->size + 8 <= TUNNEL_MTU));
    if (tlv->type == TLV_UPDATE && tlv->router_id && tlv->router_id != writer->router_id) {
        append(writer, &(struct tlv){.type = TLV_ROUTER_ID, .router_id = tlv->router_id});
        writer->router_id = tlv->router_id;
    }
    append(writer, tlv);
}

size_t tlv_write_finish(struct tlv_writer *writer, const struct address *from,
                        const struct address *to)
{
    size_t length = TLV_HEADERS_SIZE - TLV_IP_SIZE + writer->size;
    uint8_t *at = put(writer->packet, 6u << 28 | NETWORK_CONTROL << 20, 4);
    at = put(put(put(at, length, 2), IPPROTO_UDP, 1), 1, 1);
    uint8_t *udp = put_bytes(put_bytes(at, from->bytes, 16), to->bytes, 16);
    uint8_t *checksum = put(put(put(udp, TLV_PORT, 2), TLV_PORT, 2), length, 2);
    put(put(put(put(checksum, 0, 2), TLV_MAGIC, 1), TLV_VERSION, 1), writer->size, 2);
    uint16_t sum = checksum_finish(
        checksum_add(checksum_pseudo(writer->packet, IPPROTO_UDP, length), udp, length));
    put(checksum, sum ? sum : 0xffff, 2);
    writer->size = writer->router_id = 0;
    memset(writer->defaults, 0, sizeof writer->defaults);
    return TLV_IP_SIZE + length;
}
