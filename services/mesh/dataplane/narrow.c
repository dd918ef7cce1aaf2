#include "services/mesh/dataplane/narrow.h"

#include "services/mesh/forward/ipedit.h"

#define PIECE_HEADERS (IPVIEW_HEADER6 + IPVIEW_FRAGMENT_HEADER)

/* The first two bytes of a probe's payload. */
enum {
    KIND_PROBE = 0x4d50,
    KIND_ANSWER = 0x4d41,
};

static const struct address source = {AF_INET6, {0xfe, 0x80}};
static const struct address all_nodes = {AF_INET6, {0xff, 0x02, [15] = 1}};

size_t narrow_write_probe(const struct narrow_probe *probe, uint8_t out[TUNNEL_MTU])
{
    size_t size = probe->is_answer ? NARROW_PROBE_MIN : probe->size;
    memset(out, 0, size);
    out += ipedit_header(out, &source, &all_nodes, IPPROTO_NONE, 1, size - IPVIEW_HEADER6);
    be_put16(out, probe->is_answer ? KIND_ANSWER : KIND_PROBE);
    be_put16(out + 2, probe->size);
    be_put32(out + 4, probe->round);
    return size;
}

bool narrow_read_probe(const uint8_t *packet, size_t size, struct narrow_probe *out)
{
    struct ipview view;
    if (!ipview_read(&view, packet, size) || !view.ipv6 || view.protocol != IPPROTO_NONE ||
        !bits_equal(view.from, bits_of(&source)))
        return false;
    struct cursor payload = ipview_payload(&view);
    uint64_t kind = cursor_number(&payload, 2);
    out->is_answer = kind == KIND_ANSWER;
    out->size = (uint16_t)cursor_number(&payload, 2);
    out->round = (uint32_t)cursor_number(&payload, 4);
    return !payload.failed && (out->is_answer || (kind == KIND_PROBE && out->size == view.size));
}

void narrow_split(const uint8_t *packet, size_t size, size_t mtu, uint32_t id,
                  struct narrow_pieces *out)
{
    size_t room = (mtu - PIECE_HEADERS) / 8 * 8;
    out->count = (size + room - 1) / room;
    size_t step = ((size + out->count - 1) / out->count + 7) / 8 * 8;
    out->size = PIECE_HEADERS + step;
    for (size_t i = 0, offset = 0; i < out->count; i++, offset += step) {
        uint8_t *piece = out->bytes[i], *header = piece + IPVIEW_HEADER6;
        size_t taken = size - offset < step ? size - offset : step;
        ipedit_header(piece, &source, &all_nodes, IPPROTO_FRAGMENT, 1,
                      IPVIEW_FRAGMENT_HEADER + taken);
        piece[1] = (uint8_t)(ipedit_ecn(packet) << 4);
        be_put16(header, (packet[0] >> 4 == 6 ? IPPROTO_IPV6 : IPPROTO_IPIP) << 8);
        be_put16(header + 2, offset | (i + 1 < out->count));
        be_put32(header + 4, id);
        memcpy(piece + PIECE_HEADERS, packet + offset, taken);
        memset(piece + PIECE_HEADERS + taken, 0, step - taken);
    }
}

struct reassembly_result narrow_join(struct reassembly *reassembly, unsigned tunnel,
                                     const uint8_t *piece, size_t size, int64_t now_ms,
                                     uint8_t out[TUNNEL_MTU])
{
    struct ipview view;
    if (!ipview_read(&view, piece, size) || !view.partial)
        return (struct reassembly_result){.dropped = 1};
    view.from = (struct bits){.low = tunnel}; /* so that no peer can add to another's packet */
    struct reassembly_result result = fragment_reassemble(reassembly, &view, now_ms, out);
    if (result.size && (!ipview_read(&view, out, result.size) || view.size != result.size ||
                        (result.congested && !ipedit_take_outer_ecn(out, IPEDIT_ECN_MASK)))) {
        result.size = 0;
        result.dropped++;
    }
    return result;
}
