#include "services/mesh/forward/ipedit.h"

#include <string.h>

#include "services/mesh/common/checksum.h"

#define CHECKSUM4_AT 10
#define TCP_HEADER 20
#define TCP_CHECKSUM_AT 16
#define TCP_FLAG_SYN 2
#define OPTION_END 0
#define OPTION_NOP 1
#define OPTION_MSS 2

void ipedit_checksum4(uint8_t *header)
{
    be_put16(header + CHECKSUM4_AT, 0);
    be_put16(header + CHECKSUM4_AT,
             checksum_finish(checksum_add(0, header, (header[0] & 15u) * 4)));
}

size_t ipedit_header(uint8_t *out, const struct address *from, const struct address *to,
                     uint8_t protocol, uint8_t hop_limit, size_t payload_size)
{
    if (to->family == AF_INET6) {
        be_put32(out, 6u << 28);
        be_put16(out + 4, payload_size);
        out[6] = protocol;
        out[7] = hop_limit;
        memcpy(out + 8, from->bytes, 16);
        memcpy(out + 24, to->bytes, 16);
        return IPVIEW_HEADER6;
    }
    be_put16(out, 0x4500);
    be_put16(out + 2, IPVIEW_HEADER4 + payload_size);
    be_put32(out + 4, 0x4000); /* with DF it needs no identification (RFC 6864 4.1) */
    out[8] = hop_limit;
    out[9] = protocol;
    memcpy(out + 12, from->bytes, 4);
    memcpy(out + 16, to->bytes, 4);
    ipedit_checksum4(out);
    return IPVIEW_HEADER4;
}

/* `at` counts from the start of what the checksum covers. */
static void replace_byte(uint8_t *covered, size_t checksum_at, size_t at, uint8_t value)
{
    unsigned shift = at % 2 ? 0 : 8;
    checksum_replace(covered + checksum_at, (uint16_t)(covered[at] << shift),
                     (uint16_t)(value << shift));
    covered[at] = value;
}

void ipedit_hop_limit(uint8_t *packet, uint8_t hop_limit)
{
    if (packet[0] >> 4 == 6)
        packet[7] = hop_limit;
    else
        replace_byte(packet, CHECKSUM4_AT, 8, hop_limit);
}

static void set_ecn(uint8_t *packet, uint8_t ecn)
{
    if (packet[0] >> 4 == 6)
        packet[1] = (uint8_t)((packet[1] & ~(IPEDIT_ECN_MASK << 4)) | ecn << 4);
    else
        replace_byte(packet, CHECKSUM4_AT, 1, (packet[1] & ~IPEDIT_ECN_MASK) | ecn);
}

void ipedit_mark_congested(uint8_t *packet)
{
    set_ecn(packet, IPEDIT_ECN_MASK);
}

bool ipedit_take_outer_ecn(uint8_t *packet, uint8_t outer)
{
    uint8_t inner = ipedit_ecn(packet);
    if (!inner)
        return outer != IPEDIT_ECN_MASK;
    if (outer == IPEDIT_ECN_MASK || (outer == IPEDIT_ECT_1 && inner == IPEDIT_ECT_0))
        set_ecn(packet, outer);
    return true;
}

bool ipedit_is_syn(const struct ipview *view)
{
    if (view->protocol != IPPROTO_TCP || view->continuation)
        return false;
    struct cursor cursor = ipview_payload(view);
    const uint8_t *header = cursor_take(&cursor, TCP_HEADER);
    return header && header[13] & TCP_FLAG_SYN;
}

void ipedit_clamp_mss(uint8_t *packet, const struct ipview *view, size_t mtu)
{
    uint8_t *tcp = packet + view->payload;
    size_t header_size = (tcp[12] >> 4) * 4u;
    if (header_size < TCP_HEADER || header_size > view->size - view->payload)
        return;
    size_t most = mtu - TCP_HEADER - (view->ipv6 ? IPVIEW_HEADER6 : IPVIEW_HEADER4);
    struct cursor options = cursor_over(tcp + TCP_HEADER, header_size - TCP_HEADER);
    for (uint64_t kind; (kind = cursor_number(&options, 1)) != OPTION_END;) {
        if (kind == OPTION_NOP)
            continue;
        uint64_t length = cursor_number(&options, 1);
        const uint8_t *value = length >= 2 ? cursor_take(&options, length - 2) : NULL;
        if (!value)
            return;
        if (kind == OPTION_MSS && length == 4 && be_get16(value) > most) {
            size_t at = (size_t)(value - tcp);
            replace_byte(tcp, TCP_CHECKSUM_AT, at, (uint8_t)(most >> 8));
            replace_byte(tcp, TCP_CHECKSUM_AT, at + 1, (uint8_t)most);
        }
    }
}
