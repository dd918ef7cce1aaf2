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
    size_t header = view->payload, field = wire_get16(view->data + 6);
    size_t start = (field & OFFSET4_MASK) * 8;
    if (!has_more(view, *offset) || start + view->size > UINT16_MAX)
        return 0;
    memcpy(out, view->data, header);
    if (*offset)
        blank_options(out + IPVIEW_HEADER4, header - IPVIEW_HEADER4);
    field += *offset / 8;
    size_t size = header + take_piece(view, mtu - header, offset, out + header);
    wire_put16(out + 2, size);
    wire_put16(out + 6, field | (has_more(view, *offset) ? MORE4 : 0));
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
    wire_put16(out + 4, size - IPVIEW_HEADER6);
    out[view->routing] = IPPROTO_FRAGMENT;
    uint8_t *header = out + view->payload;
    wire_put16(header, (uint32_t)view->protocol << 8);
    wire_put16(header + 2, start | has_more(view, *offset));
    wire_put32(header + 4, id);
    return size;
}
