#include "services/mesh/dataplane/gso.h"

#include <netinet/in.h>
#include <string.h>

#include "lib/base/cursor.h"
#include "services/mesh/common/checksum.h"
#include "services/mesh/forward/ipview.h"

_Static_assert(sizeof(struct gso_header) == 10, "the kernel's struct virtio_net_hdr");

/* Writes `size` into a packet's IP header, which has been checked, and updates IPv4's checksum. */
static void set_ip_size(uint8_t *packet, size_t size)
{
    if (packet[0] >> 4 == 6) {
        be_put16(packet + 4, (uint16_t)(size - IPVIEW_HEADER6));
        return;
    }
    checksum_replace(packet + 10, be_get16(packet + 2), (uint16_t)size);
    be_put16(packet + 2, (uint16_t)size);
}

static bool is_tcp(const struct gso_split *split)
{
    return split->header.kind == GSO_TCP4 || split->header.kind == GSO_TCP6;
}

/* The header's own `headers_size` is only a hint: for a forwarded packet it includes payload. */
static bool find_split_payload(struct gso_split *split)
{
    const struct gso_header *header = &split->header;
    bool tcp = is_tcp(split);
    if ((!tcp && header->kind != GSO_UDP) || !header->segment_size ||
        !(header->flags & GSO_NEEDS_CHECKSUM) ||
        header->checksum_offset != (tcp ? GSO_TCP_CHECKSUM : GSO_UDP_CHECKSUM))
        return false;
    struct cursor cursor = cursor_over(split->packet, split->size);
    cursor_take(&cursor, header->checksum_start);
    const uint8_t *transport = cursor_take(&cursor, tcp ? GSO_TCP_SIZE : GSO_UDP_SIZE);
    if (transport && tcp) /* too small an offset wraps around, and fails */
        cursor_take(&cursor, (uint64_t)(transport[GSO_TCP_OFFSET] >> 4) * 4 - GSO_TCP_SIZE);
    split->done = split->headers_size = split->size - cursor.left;
    return cursor.left > 0;
}

bool gso_split_start(struct gso_split *split, const uint8_t *bytes, size_t size)
{
    struct cursor cursor = cursor_over(bytes, size);
    *split = (struct gso_split){0};
    cursor_copy(&cursor, &split->header, sizeof split->header);
    split->packet = cursor.next;
    split->size = cursor.left;
    struct ipview view;
    if (!ipview_read(&view, split->packet, split->size) || view.size != split->size)
        return false;
    if (split->header.kind != GSO_NONE)
        return split->header.checksum_start >= view.payload && find_split_payload(split);
    return !(split->header.flags & GSO_NEEDS_CHECKSUM) ||
           (size_t)split->header.checksum_start + split->header.checksum_offset + 2 <= split->size;
}

size_t gso_split_next_size(const struct gso_split *split)
{
    size_t left = split->size - split->done;
    if (!left || split->header.kind == GSO_NONE)
        return left;
    return split->headers_size +
           (left < split->header.segment_size ? left : split->header.segment_size);
}

static void fix_headers(const struct gso_split *split, uint8_t *out, size_t size, bool last)
{
    set_ip_size(out, size);
    if (out[0] >> 4 == 4) {
        uint16_t first_id = be_get16(out + 4), id = first_id + split->count;
        checksum_replace(out + 10, first_id, id);
        be_put16(out + 4, id);
    }
    uint8_t *transport = out + split->header.checksum_start;
    if (!is_tcp(split)) {
        be_put16(transport + GSO_UDP_LENGTH, (uint16_t)(size - split->header.checksum_start));
        return;
    }
    uint32_t sequence = be_get32(transport + GSO_TCP_SEQUENCE);
    be_put32(transport + GSO_TCP_SEQUENCE,
             sequence + (uint32_t)(split->done - split->headers_size));
    if (!last)
        transport[GSO_TCP_FLAGS] &= ~(GSO_TCP_FIN | GSO_TCP_PSH);
    if (split->count)
        transport[GSO_TCP_FLAGS] &= ~GSO_TCP_CWR;
}

/* The field holds the sum of the GSO packet's pseudo-header, so only the length in it changes. That
 * also holds behind a routing header, where the IP header shows another destination. */
static void finish_checksum(const struct gso_split *split, uint8_t *out, size_t size, uint64_t sum)
{
    size_t start = split->header.checksum_start, offset = split->header.checksum_offset;
    uint8_t *field = out + start + offset;
    be_put16(field, checksum_finish(sum));
    checksum_replace(field, (uint16_t)(split->size - start), (uint16_t)(size - start));
    /* To UDP, zero means no checksum (RFC 768). */
    if (offset == GSO_UDP_CHECKSUM && !be_get16(field))
        be_put16(field, 0xffff);
}

void gso_split_next(struct gso_split *split, uint8_t *out)
{
    size_t size = gso_split_next_size(split), payload_size = size - split->headers_size;
    size_t start = split->header.checksum_start;
    memcpy(out, split->packet, split->headers_size);
    if (split->header.kind != GSO_NONE)
        fix_headers(split, out, size, split->done + payload_size == split->size);
    memcpy(out + split->headers_size, split->packet + split->done, payload_size);
    if (split->header.flags & GSO_NEEDS_CHECKSUM)
        finish_checksum(split, out, size, checksum_add(0, out + start, size - start));
    split->done += payload_size;
    split->count++;
}

#define DONT_FRAGMENT 0x4000

static bool is_ipv4(const struct gso_merge *merge)
{
    return merge->transport == IPVIEW_HEADER4;
}

static uint8_t protocol(const struct gso_merge *merge)
{
    return merge->tcp ? IPPROTO_TCP : IPPROTO_UDP;
}

/* Only plain data qualifies: no IP options, extension headers or fragments, no TCP flag but ACK. */
static bool find_merge_payload(struct gso_merge *merge, bool tcp, bool udp)
{
    struct cursor cursor = cursor_over(merge->first, merge->size);
    merge->transport = merge->first[0] >> 4 == 4 ? IPVIEW_HEADER4 : IPVIEW_HEADER6;
    const uint8_t *ip = cursor_take(&cursor, merge->transport);
    if (!ip || (is_ipv4(merge) && (ip[0] != 0x45 || be_get16(ip + 6) & ~DONT_FRAGMENT)))
        return false;
    uint8_t carried = ip[is_ipv4(merge) ? 9 : 6];
    merge->tcp = carried == IPPROTO_TCP;
    if (carried != protocol(merge) || !(merge->tcp ? tcp : udp))
        return false;
    const uint8_t *transport = cursor_take(&cursor, merge->tcp ? GSO_TCP_SIZE : GSO_UDP_SIZE);
    if (transport && merge->tcp) {
        if (transport[GSO_TCP_FLAGS] != GSO_TCP_ACK)
            return false;
        /* Too small an offset wraps around, and fails. */
        cursor_take(&cursor, (uint64_t)(transport[GSO_TCP_OFFSET] >> 4) * 4 - GSO_TCP_SIZE);
    }
    merge->headers_size = merge->size - cursor.left;
    return cursor.left > 0;
}

void gso_merge_start(struct gso_merge *merge, const uint8_t *packet, size_t size, bool tcp,
                     bool udp)
{
    merge->first = packet;
    merge->size = merge->first_size = size;
    merge->count = 1;
    merge->pushed = false;
    merge->closed = !find_merge_payload(merge, tcp, udp);
}

static bool same(const uint8_t *a, const uint8_t *b, size_t from, size_t to)
{
    return memcmp(a + from, b + from, to - from) == 0;
}

/* The identifier means nothing in a packet that is never fragmented (RFC 6864 4.1). */
static bool ip_continues(const struct gso_merge *merge, const uint8_t *packet)
{
    const uint8_t *first = merge->first;
    if (!is_ipv4(merge))
        return same(first, packet, 0, 4) && same(first, packet, 6, IPVIEW_HEADER6);
    return same(first, packet, 0, 2) && same(first, packet, 6, 10) &&
           same(first, packet, 12, IPVIEW_HEADER4) &&
           (be_get16(first + 6) & DONT_FRAGMENT ||
            be_get16(packet + 4) == (uint16_t)(be_get16(first + 4) + merge->count));
}

static bool transport_continues(const struct gso_merge *merge, const uint8_t *packet)
{
    const uint8_t *first = merge->first + merge->transport, *next = packet + merge->transport;
    if (!same(first, next, 0, 4))
        return false;
    if (!merge->tcp)
        return true;
    uint32_t carried = (uint32_t)(merge->size - merge->headers_size);
    return be_get32(next + GSO_TCP_SEQUENCE) == be_get32(first + GSO_TCP_SEQUENCE) + carried &&
           same(first, next, 8, GSO_TCP_FLAGS) &&
           (next[GSO_TCP_FLAGS] & ~GSO_TCP_PSH) == GSO_TCP_ACK &&
           same(first, next, GSO_TCP_FLAGS + 1, GSO_TCP_CHECKSUM) &&
           same(first, next, GSO_TCP_CHECKSUM + 2, merge->headers_size - merge->transport);
}

static bool is_intact(const struct gso_merge *merge, const uint8_t *packet, size_t size)
{
    const uint8_t *transport = packet + merge->transport;
    size -= merge->transport;
    if (is_ipv4(merge) && checksum_finish(checksum_add(0, packet, IPVIEW_HEADER4)))
        return false;
    if (!merge->tcp &&
        (be_get16(transport + GSO_UDP_LENGTH) != size || !be_get16(transport + GSO_UDP_CHECKSUM)))
        return false;
    uint64_t pseudo = checksum_pseudo(packet, protocol(merge), size);
    return !checksum_finish(checksum_add(pseudo, transport, size));
}

bool gso_merge_add(struct gso_merge *merge, const uint8_t *packet, size_t size)
{
    if (merge->closed || size <= merge->headers_size || size > merge->first_size)
        return false;
    size_t payload_size = size - merge->headers_size;
    if (merge->size + payload_size > GSO_BYTES_MAX || !ip_continues(merge, packet) ||
        !transport_continues(merge, packet) || !is_intact(merge, packet, size) ||
        (merge->count == 1 && !is_intact(merge, merge->first, merge->first_size)))
        return false;
    merge->pieces[2 + merge->count++] =
        (struct iovec){(void *)(packet + merge->headers_size), payload_size};
    merge->size += payload_size;
    merge->pushed = merge->tcp && packet[merge->transport + GSO_TCP_FLAGS] & GSO_TCP_PSH;
    merge->closed =
        merge->pushed || size < merge->first_size || merge->count == GSO_MERGE_PACKETS_MAX;
    return true;
}

static void write_headers(struct gso_merge *merge)
{
    enum gso_kind tcp = is_ipv4(merge) ? GSO_TCP4 : GSO_TCP6;
    merge->header = (struct gso_header){
        .flags = GSO_NEEDS_CHECKSUM,
        .kind = merge->tcp ? tcp : GSO_UDP,
        .headers_size = (uint16_t)merge->headers_size,
        .segment_size = (uint16_t)(merge->first_size - merge->headers_size),
        .checksum_start = (uint16_t)merge->transport,
        .checksum_offset = merge->tcp ? GSO_TCP_CHECKSUM : GSO_UDP_CHECKSUM,
    };
    memcpy(merge->headers, merge->first, merge->headers_size);
    set_ip_size(merge->headers, merge->size);
    uint8_t *transport = merge->headers + merge->transport;
    size_t size = merge->size - merge->transport;
    if (!merge->tcp)
        be_put16(transport + GSO_UDP_LENGTH, (uint16_t)size);
    if (merge->pushed)
        transport[GSO_TCP_FLAGS] |= GSO_TCP_PSH;
    be_put16(transport + merge->header.checksum_offset,
             (uint16_t)~checksum_finish(checksum_pseudo(merge->first, protocol(merge), size)));
}

size_t gso_merge_finish(struct gso_merge *merge)
{
    merge->pieces[0] = (struct iovec){&merge->header, sizeof merge->header};
    if (merge->count == 1) {
        merge->header = (struct gso_header){0};
        merge->pieces[1] = (struct iovec){(void *)merge->first, merge->size};
        return 2;
    }
    write_headers(merge);
    merge->pieces[1] = (struct iovec){merge->headers, merge->headers_size};
    merge->pieces[2] =
        (struct iovec){(void *)(merge->first + merge->headers_size), merge->header.segment_size};
    return 2 + merge->count;
}
