#include "services/mesh/dataplane/split.h"

#include <string.h>

#include "lib/base/cursor.h"
#include "services/mesh/common/checksum.h"
#include "services/mesh/forward/ipview.h"

static bool is_tcp(const struct split *split)
{
    return split->header.kind == BURST_TCP4 || split->header.kind == BURST_TCP6;
}

/* The header's own `headers_size` is only a hint: for a forwarded burst it includes payload. */
static bool find_payload(struct split *split)
{
    const struct burst_header *header = &split->header;
    bool tcp = is_tcp(split);
    if ((!tcp && header->kind != BURST_UDP) || !header->step ||
        !(header->flags & BURST_NEEDS_CHECKSUM) ||
        header->checksum_offset != (tcp ? BURST_TCP_CHECKSUM : BURST_UDP_CHECKSUM))
        return false;
    struct cursor cursor = cursor_over(split->packet, split->size);
    cursor_take(&cursor, header->checksum_start);
    const uint8_t *transport = cursor_take(&cursor, tcp ? BURST_TCP_SIZE : BURST_UDP_SIZE);
    if (transport && tcp) /* too small an offset wraps around, and fails */
        cursor_take(&cursor, (uint64_t)(transport[BURST_TCP_OFFSET] >> 4) * 4 - BURST_TCP_SIZE);
    split->done = split->headers_size = split->size - cursor.left;
    return cursor.left > 0;
}

bool split_start(struct split *split, const uint8_t *bytes, size_t size)
{
    struct cursor cursor = cursor_over(bytes, size);
    *split = (struct split){0};
    cursor_copy(&cursor, &split->header, sizeof split->header);
    split->packet = cursor.next;
    split->size = cursor.left;
    struct ipview view;
    if (!ipview_read(&view, split->packet, split->size) || view.size != split->size)
        return false;
    if (split->header.kind != BURST_NONE)
        return split->header.checksum_start >= view.payload && find_payload(split);
    return !(split->header.flags & BURST_NEEDS_CHECKSUM) ||
           (size_t)split->header.checksum_start + split->header.checksum_offset + 2 <= split->size;
}

size_t split_next_size(const struct split *split)
{
    size_t left = split->size - split->done;
    if (!left || split->header.kind == BURST_NONE)
        return left;
    return split->headers_size + (left < split->header.step ? left : split->header.step);
}

static void mend_headers(const struct split *split, uint8_t *out, size_t size, bool last)
{
    burst_set_size(out, size);
    if (out[0] >> 4 == 4) {
        uint16_t first_id = wire_get16(out + 4), id = first_id + split->count;
        checksum_replace(out + 10, first_id, id);
        wire_put16(out + 4, id);
    }
    uint8_t *transport = out + split->header.checksum_start;
    if (!is_tcp(split)) {
        wire_put16(transport + BURST_UDP_LENGTH, (uint16_t)(size - split->header.checksum_start));
        return;
    }
    uint32_t sequence = wire_get32(transport + BURST_TCP_SEQUENCE);
    wire_put32(transport + BURST_TCP_SEQUENCE,
               sequence + (uint32_t)(split->done - split->headers_size));
    if (!last)
        transport[BURST_TCP_FLAGS] &= ~(BURST_TCP_FIN | BURST_TCP_PSH);
    if (split->count)
        transport[BURST_TCP_FLAGS] &= ~BURST_TCP_CWR;
}

/* The field holds the sum of the whole burst's pseudo-header, so only the length in it changes.
 * That also holds behind a routing header, where the IP header shows another destination. */
static void finish_checksum(const struct split *split, uint8_t *out, size_t size, uint64_t sum)
{
    size_t start = split->header.checksum_start, offset = split->header.checksum_offset;
    uint8_t *field = out + start + offset;
    wire_put16(field, checksum_finish(sum));
    checksum_replace(field, (uint16_t)(split->size - start), (uint16_t)(size - start));
    /* To UDP, zero means no checksum (RFC 768). */
    if (offset == BURST_UDP_CHECKSUM && !wire_get16(field))
        wire_put16(field, 0xffff);
}

void split_next(struct split *split, uint8_t *out)
{
    size_t size = split_next_size(split), payload_size = size - split->headers_size;
    size_t start = split->header.checksum_start;
    memcpy(out, split->packet, split->headers_size);
    if (split->header.kind != BURST_NONE)
        mend_headers(split, out, size, split->done + payload_size == split->size);
    memcpy(out + split->headers_size, split->packet + split->done, payload_size);
    if (split->header.flags & BURST_NEEDS_CHECKSUM)
        finish_checksum(split, out, size, checksum_add(0, out + start, size - start));
    split->done += payload_size;
    split->count++;
}
