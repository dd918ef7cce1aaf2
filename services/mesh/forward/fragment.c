#include "services/mesh/forward/fragment.h"

#include <string.h>

#include "services/mesh/forward/ipedit.h"

#define MORE4 0x2000
#define OFFSET4_MASK 0x1fff
#define OPTION_END 0
#define OPTION_NOP 1
#define OPTION_COPIED 0x80

/* Copies as much of the payload as fits `room`, in units of 8 bytes unless it is the rest. */
static size_t take_piece(const struct ipview *view, size_t room, size_t *offset, uint8_t *out)
{
    size_t left = view->size - view->payload - *offset;
    size_t size = left <= room ? left : room / 8 * 8;
    memcpy(out, view->data + view->payload + *offset, size);
    *offset += size;
    return size;
}

static bool has_more(const struct ipview *view, size_t offset)
{
    return view->payload + offset < view->size;
}

/* Later fragments carry only the options that ask to be copied. */
static void blank_options(uint8_t *options, size_t size)
{
    struct cursor cursor = cursor_over(options, size);
    for (uint64_t kind; (kind = cursor_number(&cursor, 1)) != OPTION_END;) {
        if (kind == OPTION_NOP)
            continue;
        uint64_t length = cursor_number(&cursor, 1);
        if (length < 2 || !cursor_take(&cursor, length - 2))
            return;
        if (!(kind & OPTION_COPIED))
            memset(options + size - cursor.left - length, OPTION_NOP, length);
    }
}

size_t fragment_ipv4(const struct ipview *view, size_t mtu, size_t *offset, uint8_t *out)
{
    size_t header = view->payload, field = be_get16(view->data + 6);
    size_t start = (field & OFFSET4_MASK) * 8;
    if (!has_more(view, *offset) || start + view->size > UINT16_MAX)
        return 0;
    memcpy(out, view->data, header);
    if (*offset)
        blank_options(out + IPVIEW_HEADER4, header - IPVIEW_HEADER4);
    field += *offset / 8;
    size_t size = header + take_piece(view, mtu - header, offset, out + header);
    be_put16(out + 2, size);
    be_put16(out + 6, field | (has_more(view, *offset) ? MORE4 : 0));
    ipedit_checksum4(out);
    return size;
}

size_t fragment_wrapped(const struct ipview *view, size_t mtu, uint32_t id, size_t *offset,
                        uint8_t *out)
{
    if (!has_more(view, *offset))
        return 0;
    size_t start = *offset, headers = view->payload + IPVIEW_FRAGMENT_HEADER;
    memcpy(out, view->data, view->payload);
    size_t size = headers + take_piece(view, mtu - headers, offset, out + headers);
    be_put16(out + 4, size - IPVIEW_HEADER6);
    out[view->routing] = IPPROTO_FRAGMENT;
    uint8_t *header = out + view->payload;
    be_put16(header, (uint32_t)view->protocol << 8);
    be_put16(header + 2, start | has_more(view, *offset));
    be_put32(header + 4, id);
    return size;
}

struct piece {
    uint32_t id;
    size_t start, end;
    bool last;
    const uint8_t *bytes;
};

static bool read_piece(const struct ipview *view, struct piece *piece)
{
    struct cursor cursor = cursor_over(view->data + view->fragment, view->size - view->fragment);
    uint64_t protocol = cursor_number(&cursor, 2) >> 8, field = cursor_number(&cursor, 2);
    piece->id = (uint32_t)cursor_number(&cursor, 4);
    piece->start = field & 0xfff8;
    piece->end = piece->start + cursor.left;
    piece->last = !(field & 1);
    piece->bytes = cursor.next;
    /* Only the first fragment's protocol counts. */
    return cursor.left && piece->end <= TUNNEL_MTU && (piece->last || cursor.left % 8 == 0) &&
           (piece->start || protocol == IPPROTO_IPV6 || protocol == IPPROTO_IPIP);
}

/* The packet's own slot, else a free one, else the oldest. */
static struct reassembly_slot *choose_slot(struct reassembly *reassembly, struct bits from,
                                           uint32_t id)
{
    struct reassembly_slot *set = reassembly->slots[(from.high + from.low + id) % REASSEMBLY_SETS];
    struct reassembly_slot *best = set;
    for (struct reassembly_slot *slot = set; slot < set + REASSEMBLY_WAYS; slot++) {
        if (slot->used && slot->id == id && bits_equal(slot->from, from))
            return slot;
        if (best->used && (!slot->used || slot->started_ms < best->started_ms))
            best = slot;
    }
    return best;
}

/* False if the piece overlaps another (RFC 5722) or disagrees about where the packet ends. */
static bool place(struct reassembly_slot *slot, const struct piece *piece)
{
    if ((slot->ended && (piece->last || piece->end > slot->reach)) ||
        (piece->last && piece->end < slot->reach))
        return false;
    size_t first = piece->start / 8, units = (piece->end + 7) / 8 - first;
    if (memchr(slot->filled + first, true, units))
        return false;
    memset(slot->filled + first, true, units);
    memcpy(slot->bytes + piece->start, piece->bytes, piece->end - piece->start);
    slot->received += piece->end - piece->start;
    slot->ended |= piece->last;
    if (piece->end > slot->reach)
        slot->reach = piece->end;
    return true;
}

struct reassembly_result fragment_reassemble(struct reassembly *reassembly,
                                             const struct ipview *view, int64_t now_ms,
                                             uint8_t out[TUNNEL_MTU])
{
    struct piece piece;
    if (!read_piece(view, &piece))
        return (struct reassembly_result){.dropped = 1};
    struct reassembly_result result = {0};
    struct reassembly_slot *slot = choose_slot(reassembly, view->from, piece.id);
    if (!slot->used || slot->id != piece.id || !bits_equal(slot->from, view->from) ||
        now_ms - slot->started_ms > REASSEMBLY_TIMEOUT_MS) {
        result.dropped = slot->used;
        memset(slot, 0, offsetof(struct reassembly_slot, bytes));
        slot->used = true;
        slot->from = view->from;
        slot->id = piece.id;
        slot->started_ms = now_ms;
    }
    slot->congested |= (view->traffic_class & IPEDIT_ECN_MASK) == IPEDIT_ECN_MASK;
    if (!place(slot, &piece)) {
        result.dropped++;
        slot->used = false;
    } else if (slot->ended && slot->received == slot->reach) {
        result.size = slot->reach;
        result.congested = slot->congested;
        memcpy(out, slot->bytes, result.size);
        slot->used = false;
    }
    return result;
}
