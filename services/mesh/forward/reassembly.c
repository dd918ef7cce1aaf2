#include "services/mesh/forward/reassembly.h"

#include <string.h>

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

struct reassembly_result reassembly_add(struct reassembly *reassembly, const struct ipview *view,
                                        int64_t now_ms, uint8_t out[TUNNEL_MTU])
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
    if (!place(slot, &piece)) {
        result.dropped++;
        slot->used = false;
    } else if (slot->ended && slot->received == slot->reach) {
        result.size = slot->reach;
        memcpy(out, slot->bytes, result.size);
        slot->used = false;
    }
    return result;
}
