#include "services/mesh/dataplane/merge.h"

#include <netinet/in.h>
#include <string.h>

#include "lib/base/cursor.h"
#include "services/mesh/common/checksum.h"
#include "services/mesh/forward/ipview.h"

#define DONT_FRAGMENT 0x4000

static bool is_ipv4(const struct merge *merge)
{
    return merge->transport == IPVIEW_HEADER4;
}

static uint8_t protocol(const struct merge *merge)
{
    return merge->tcp ? IPPROTO_TCP : IPPROTO_UDP;
}

/* Only plain data qualifies: no IP options, extension headers or fragments, no TCP flag but ACK. */
static bool find_payload(struct merge *merge, bool tcp, bool udp)
{
    struct cursor cursor = cursor_over(merge->first, merge->size);
    merge->transport = merge->first[0] >> 4 == 4 ? IPVIEW_HEADER4 : IPVIEW_HEADER6;
    const uint8_t *ip = cursor_take(&cursor, merge->transport);
    if (!ip || (is_ipv4(merge) && (ip[0] != 0x45 || wire_get16(ip + 6) & ~DONT_FRAGMENT)))
        return false;
    uint8_t carried = ip[is_ipv4(merge) ? 9 : 6];
    merge->tcp = carried == IPPROTO_TCP;
    if (carried != protocol(merge) || !(merge->tcp ? tcp : udp))
        return false;
    const uint8_t *transport = cursor_take(&cursor, merge->tcp ? BURST_TCP_SIZE : BURST_UDP_SIZE);
    if (transport && merge->tcp) {
        if (transport[BURST_TCP_FLAGS] != BURST_TCP_ACK)
            return false;
        /* Too small an offset wraps around, and fails. */
        cursor_take(&cursor, (uint64_t)(transport[BURST_TCP_OFFSET] >> 4) * 4 - BURST_TCP_SIZE);
    }
    merge->headers_size = merge->size - cursor.left;
    return cursor.left > 0;
}

void merge_start(struct merge *merge, const uint8_t *packet, size_t size, bool tcp, bool udp)
{
    merge->first = packet;
    merge->size = merge->first_size = size;
    merge->count = 1;
    merge->pushed = false;
    merge->closed = !find_payload(merge, tcp, udp);
}

static bool same(const uint8_t *a, const uint8_t *b, size_t from, size_t to)
{
    return memcmp(a + from, b + from, to - from) == 0;
}

/* The identifier means nothing in a packet that is never fragmented (RFC 6864 4.1). */
static bool ip_continues(const struct merge *merge, const uint8_t *packet)
{
    const uint8_t *first = merge->first;
    if (!is_ipv4(merge))
        return same(first, packet, 0, 4) && same(first, packet, 6, IPVIEW_HEADER6);
    return same(first, packet, 0, 2) && same(first, packet, 6, 10) &&
           same(first, packet, 12, IPVIEW_HEADER4) &&
           (wire_get16(first + 6) & DONT_FRAGMENT ||
            wire_get16(packet + 4) == (uint16_t)(wire_get16(first + 4) + merge->count));
}

static bool transport_continues(const struct merge *merge, const uint8_t *packet)
{
    const uint8_t *first = merge->first + merge->transport, *next = packet + merge->transport;
    if (!same(first, next, 0, 4))
        return false;
    if (!merge->tcp)
        return true;
    uint32_t carried = (uint32_t)(merge->size - merge->headers_size);
    return wire_get32(next + BURST_TCP_SEQUENCE) ==
               wire_get32(first + BURST_TCP_SEQUENCE) + carried &&
           same(first, next, 8, BURST_TCP_FLAGS) &&
           (next[BURST_TCP_FLAGS] & ~BURST_TCP_PSH) == BURST_TCP_ACK &&
           same(first, next, BURST_TCP_FLAGS + 1, BURST_TCP_CHECKSUM) &&
           same(first, next, BURST_TCP_CHECKSUM + 2, merge->headers_size - merge->transport);
}

static bool is_intact(const struct merge *merge, const uint8_t *packet, size_t size)
{
    const uint8_t *transport = packet + merge->transport;
    size -= merge->transport;
    if (is_ipv4(merge) && checksum_finish(checksum_add(0, packet, IPVIEW_HEADER4)))
        return false;
    if (!merge->tcp && (wire_get16(transport + BURST_UDP_LENGTH) != size ||
                        !wire_get16(transport + BURST_UDP_CHECKSUM)))
        return false;
    uint64_t pseudo = checksum_pseudo(packet, protocol(merge), size);
    return !checksum_finish(checksum_add(pseudo, transport, size));
}

bool merge_add(struct merge *merge, const uint8_t *packet, size_t size)
{
    if (merge->closed || size <= merge->headers_size || size > merge->first_size)
        return false;
    size_t payload_size = size - merge->headers_size;
    if (merge->size + payload_size > BURST_BYTES_MAX || !ip_continues(merge, packet) ||
        !transport_continues(merge, packet) || !is_intact(merge, packet, size) ||
        (merge->count == 1 && !is_intact(merge, merge->first, merge->first_size)))
        return false;
    merge->pieces[2 + merge->count++] =
        (struct iovec){(void *)(packet + merge->headers_size), payload_size};
    merge->size += payload_size;
    merge->pushed = merge->tcp && packet[merge->transport + BURST_TCP_FLAGS] & BURST_TCP_PSH;
    merge->closed = merge->pushed || size < merge->first_size || merge->count == MERGE_PACKETS_MAX;
    return true;
}

static void write_headers(struct merge *merge)
{
    enum burst_kind tcp = is_ipv4(merge) ? BURST_TCP4 : BURST_TCP6;
    merge->header = (struct burst_header){
        .flags = BURST_NEEDS_CHECKSUM,
        .kind = merge->tcp ? tcp : BURST_UDP,
        .headers_size = (uint16_t)merge->headers_size,
        .step = (uint16_t)(merge->first_size - merge->headers_size),
        .checksum_start = (uint16_t)merge->transport,
        .checksum_offset = merge->tcp ? BURST_TCP_CHECKSUM : BURST_UDP_CHECKSUM,
    };
    memcpy(merge->headers, merge->first, merge->headers_size);
    burst_set_size(merge->headers, merge->size);
    uint8_t *transport = merge->headers + merge->transport;
    size_t size = merge->size - merge->transport;
    if (!merge->tcp)
        wire_put16(transport + BURST_UDP_LENGTH, (uint16_t)size);
    if (merge->pushed)
        transport[BURST_TCP_FLAGS] |= BURST_TCP_PSH;
    wire_put16(transport + merge->header.checksum_offset,
               (uint16_t)~checksum_finish(checksum_pseudo(merge->first, protocol(merge), size)));
}

size_t merge_finish(struct merge *merge)
{
    merge->pieces[0] = (struct iovec){&merge->header, sizeof merge->header};
    if (merge->count == 1) {
        merge->header = (struct burst_header){0};
        merge->pieces[1] = (struct iovec){(void *)merge->first, merge->size};
        return 2;
    }
    write_headers(merge);
    merge->pieces[1] = (struct iovec){merge->headers, merge->headers_size};
    merge->pieces[2] =
        (struct iovec){(void *)(merge->first + merge->headers_size), merge->header.step};
    return 2 + merge->count;
}
