#include <netinet/in.h>
#include <string.h>

#include "services/mesh/babel/tlv.h"
#include "services/mesh/common/checksum.h"

static struct address read_ipv6(struct cursor *in)
{
    struct address address = {.family = AF_INET6};
    cursor_copy(in, address.bytes, sizeof address.bytes);
    return address;
}

/* The next `size` bytes, as a cursor that has failed if they are not there. */
static struct cursor split(struct cursor *in, size_t size)
{
    const uint8_t *bytes = cursor_take(in, size);
    return in->failed ? (struct cursor){.failed = true} : cursor_over(bytes, size);
}

bool tlv_read_start(struct tlv_reader *reader, const struct address *self, const uint8_t *packet,
                    size_t size)
{
    struct cursor ip = cursor_over(packet, size);
    bool is_ipv6 = cursor_number(&ip, 4) >> 28 == 6;
    size_t length = cursor_number(&ip, 2);
    bool is_udp = cursor_number(&ip, 2) >> 8 == IPPROTO_UDP;
    *reader = (struct tlv_reader){.self = *self, .sender = read_ipv6(&ip)};
    struct address to = read_ipv6(&ip);
    struct cursor udp = split(&ip, length);
    if (udp.failed || !is_ipv6 || !is_udp || !address_is_link_local(&reader->sender) ||
        address_equal(&reader->sender, self) ||
        !(address_equal(&to, self) || address_equal(&to, &TLV_GROUP)) ||
        checksum_finish(
            checksum_add(checksum_pseudo(packet, IPPROTO_UDP, length), udp.next, length)) != 0)
        return false;
    if (cursor_number(&udp, 4) != (TLV_PORT << 16 | TLV_PORT) || cursor_number(&udp, 2) != length ||
        cursor_number(&udp, 2) == 0 || cursor_number(&udp, 2) != (TLV_MAGIC << 8 | TLV_VERSION))
        return false;
    reader->body = split(&udp, cursor_number(&udp, 2)); /* no trailer concerns us (4.2) */
    return !reader->body.failed;
}

/* TLVs and sub-TLVs are framed alike (4.3, 4.4). */
static bool read_frame(struct cursor *in, unsigned *type, struct cursor *body)
{
    if (!in->left || in->failed)
        return false;
    *type = cursor_number(in, 1);
    *body = split(in, *type == TLV_PAD1 ? 0 : cursor_number(in, 1));
    return !in->failed;
}

static void clear_host_bits(struct subnet *subnet)
{
    for (unsigned i = subnet->prefix / 8; i < sizeof subnet->address.bytes; i++)
        subnet->address.bytes[i] &= i == subnet->prefix / 8 ? 0xff00 >> subnet->prefix % 8 : 0;
}

/* The first `omitted` bytes are those of `base` (4.1.5, 4.6.9). */
static bool read_subnet(struct cursor *in, unsigned encoding, unsigned bits, unsigned omitted,
                        const struct address *base, struct subnet *out)
{
    bool ipv4 = encoding == TLV_AE_IPV4 || encoding == TLV_AE_IPV4_VIA_IPV6;
    unsigned size = (bits + 7) / 8, most = ipv4 ? 4 : 16;
    *out = (struct subnet){0};
    if (encoding == TLV_AE_WILDCARD)
        return !bits && !omitted;
    if (encoding >= TLV_ENCODINGS || size > most || omitted > most || (omitted && !base->family))
        return false;
    *out = (struct subnet){{.family = ipv4 ? AF_INET : AF_INET6}, bits};
    if (omitted)
        memcpy(out->address.bytes, base->bytes, omitted);
    if (encoding == TLV_AE_LINK_LOCAL) {
        out->address = (struct address){AF_INET6, {0xfe, 0x80}};
        omitted = 8;
    }
    if (size > omitted)
        cursor_copy(in, out->address.bytes + omitted, size - omitted);
    clear_host_bits(out);
    return !in->failed;
}

/* A neighbour's address, which AE 4 never is (RFC 9229 4.2). */
static bool read_address(struct cursor *in, unsigned encoding, struct address *out)
{
    static const unsigned bits[] = {0, 32, 128, 128};
    struct subnet subnet;
    if (encoding > TLV_AE_LINK_LOCAL ||
        !read_subnet(in, encoding, bits[encoding], 0, NULL, &subnet))
        return false;
    *out = subnet.address;
    return true;
}

/* RFC 9079 7.1 */
static bool read_source(struct cursor *in, struct babel_prefix *prefix)
{
    unsigned bits = cursor_number(in, 1);
    unsigned encoding = prefix->to.address.family == AF_INET ? TLV_AE_IPV4 : TLV_AE_IPV6;
    return bits && prefix->to.address.family && !prefix->from.prefix &&
           read_subnet(in, encoding, bits, 0, NULL, &prefix->from);
}

static void read_stamps(struct cursor *in, struct tlv *tlv)
{
    tlv->stamps[0] = cursor_number(in, 4);
    tlv->stamps[1] = tlv->type == TLV_IHU ? cursor_number(in, 4) : 0;
    tlv->stamped = !in->failed;
}

static bool read_subs(struct cursor *in, struct tlv *tlv)
{
    unsigned type;
    struct cursor body;
    tlv->prefix.from.address.family = tlv->prefix.to.address.family;
    while (read_frame(in, &type, &body)) {
        if (type == TLV_SUB_TIMESTAMP && (tlv->type == TLV_HELLO || tlv->type == TLV_IHU))
            read_stamps(&body, tlv);
        else if (type >= TLV_SUB_MANDATORY &&
                 !(type == TLV_SUB_SOURCE && read_source(&body, &tlv->prefix)))
            return false;
    }
    return !in->failed;
}

static bool read_ihu(struct tlv_reader *reader, struct cursor *in, struct tlv *tlv)
{
    struct address heard;
    unsigned encoding = cursor_number(in, 2) >> 8;
    tlv->metric = cursor_number(in, 2);
    tlv->interval = cursor_number(in, 2);
    return read_address(in, encoding, &heard) && tlv->interval &&
           (!heard.family || address_equal(&heard, &reader->self));
}

static uint64_t router_id_in(const struct address *address)
{
    bool ipv4 = address->family == AF_INET;
    struct cursor in = cursor_over(address->bytes + (ipv4 ? 0 : 8), 8);
    return cursor_number(&in, ipv4 ? 4 : 8);
}

static bool is_router_id(uint64_t id)
{
    return id != 0 && id != UINT64_MAX; /* 4.1.3 */
}

static bool read_update(struct tlv_reader *reader, struct cursor *in, struct tlv *tlv)
{
    unsigned encoding = cursor_number(in, 1), flags = cursor_number(in, 1);
    unsigned bits = cursor_number(in, 1), omitted = cursor_number(in, 1);
    tlv->interval = cursor_number(in, 2);
    tlv->seqno = cursor_number(in, 2);
    tlv->metric = cursor_number(in, 2);
    if (in->failed || encoding >= TLV_ENCODINGS ||
        !read_subnet(in, encoding, bits, omitted, &reader->defaults[encoding], &tlv->prefix.to))
        return false;
    if (encoding == TLV_AE_WILDCARD)
        return tlv->metric == BABEL_INFINITY;
    if (flags & TLV_SETS_PREFIX && encoding != TLV_AE_LINK_LOCAL)
        reader->defaults[encoding] = tlv->prefix.to.address;
    if (flags & TLV_SETS_ROUTER_ID)
        reader->router_id = router_id_in(&tlv->prefix.to.address);
    tlv->router_id = reader->router_id;
    return tlv->metric == BABEL_INFINITY || (is_router_id(tlv->router_id) && tlv->interval &&
                                             (encoding != TLV_AE_IPV4 || reader->has_ipv4_hop));
}

static bool read_seqno_request(struct cursor *in, struct tlv *tlv)
{
    unsigned encoding = cursor_number(in, 1), bits = cursor_number(in, 1);
    tlv->seqno = cursor_number(in, 2);
    tlv->hops = cursor_number(in, 2) >> 8;
    tlv->router_id = cursor_number(in, 8);
    return encoding != TLV_AE_WILDCARD && tlv->hops && is_router_id(tlv->router_id) &&
           read_subnet(in, encoding, bits, 0, NULL, &tlv->prefix.to);
}

/* Reads a TLV up to its sub-TLVs, and says whether the caller should see it. The reader's state is
 * updated even if the TLV is then ignored (4.5). */
static bool read_body(struct tlv_reader *reader, struct cursor *in, struct tlv *tlv)
{
    struct address hop;
    unsigned encoding;
    switch (tlv->type) {
    case TLV_ACK_REQUEST:
        cursor_take(in, 2);
        tlv->opaque = cursor_number(in, 2);
        tlv->interval = cursor_number(in, 2);
        return true;
    case TLV_ACK:
        tlv->opaque = cursor_number(in, 2);
        return true;
    case TLV_HELLO:
        tlv->unicast = cursor_number(in, 2) & TLV_HELLO_UNICAST;
        tlv->seqno = cursor_number(in, 2);
        tlv->interval = cursor_number(in, 2);
        return true;
    case TLV_IHU:
        return read_ihu(reader, in, tlv);
    case TLV_ROUTER_ID:
        cursor_take(in, 2);
        reader->router_id = cursor_number(in, 8);
        return false;
    case TLV_NEXT_HOP: /* a tunnel has one far end, so it matters only that there is one */
        if (read_address(in, cursor_number(in, 2) >> 8, &hop) && hop.family == AF_INET)
            reader->has_ipv4_hop = true;
        return false;
    case TLV_UPDATE:
        return read_update(reader, in, tlv);
    case TLV_ROUTE_REQUEST:
        encoding = cursor_number(in, 1);
        return read_subnet(in, encoding, cursor_number(in, 1), 0, NULL, &tlv->prefix.to);
    case TLV_SEQNO_REQUEST:
        return read_seqno_request(in, tlv);
    default:
        return false;
    }
}

bool tlv_read(struct tlv_reader *reader, struct tlv *tlv)
{
    unsigned type;
    struct cursor body;
    while (read_frame(&reader->body, &type, &body)) {
        *tlv = (struct tlv){.type = type};
        if (read_body(reader, &body, tlv) && read_subs(&body, tlv))
            return true;
    }
    return false;
}
