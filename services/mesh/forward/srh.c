#include "services/mesh/forward/srh.h"

#include <string.h>

#include "services/mesh/forward/ipedit.h"

#define LIST_AT 8
#define DESTINATION_AT 24

/* One label for each inner flow, and never 0 (RFC 6438 3). */
static uint32_t flow_label(const struct ipview *inner)
{
    struct cursor payload = ipview_payload(inner);
    bool has_ports =
        !inner->partial && (inner->protocol == IPPROTO_TCP || inner->protocol == IPPROTO_UDP);
    uint64_t words[] = {inner->from.high, inner->from.low, inner->to.high, inner->to.low,
                        has_ports ? cursor_number(&payload, 4) : 0};
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        hash = ((hash >> 32 | hash << 32) ^ words[i]) * 0x9e3779b97f4a7c15u;
    return hash >> 44 ? (uint32_t)(hash >> 44) : 1;
}

void srh_wrap(struct forward_packet *packet, const struct ipview *inner,
              const struct address *source, const struct forward_policy *policy)
{
    size_t count = policy->segment_count;
    uint8_t *outer = packet->data - srh_overhead(policy), *header = outer + IPVIEW_HEADER6;
    *packet = (struct forward_packet){outer, inner->size + srh_overhead(policy)};
    ipedit_header(outer, source, &policy->segments[0], IPPROTO_ROUTING, SRH_HOP_LIMIT,
                  packet->size - IPVIEW_HEADER6);
    be_put32(outer, 6u << 28 | (uint32_t)inner->traffic_class << 20 | flow_label(inner));

    uint8_t last = (uint8_t)(count - 1);
    const uint8_t fixed[LIST_AT] = {inner->ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP, (uint8_t)(2 * count),
                                    SRH_TYPE, last, last};
    memcpy(header, fixed, sizeof fixed);
    for (size_t i = 0; i < count; i++)
        memcpy(header + LIST_AT + 16 * i, policy->segments[last - i].bytes, 16);
}

/* RFC 8986 4.1, S08 and S09. A reduced header leaves the first segment out, so Segments Left may be
 * one more than Last Entry. A list longer than ours would let one packet cross a link more often
 * than any policy can. */
size_t srh_check(const struct ipview *view)
{
    const uint8_t *header = view->data + view->routing;
    unsigned room = header[1] / 2, entries = header[4] + 1u, left = header[SRH_LEFT_AT];
    bool sound = entries <= room && left <= entries && left <= LIMIT_WAYPOINTS;
    return sound ? 0 : view->routing + SRH_LEFT_AT;
}

struct bits srh_segment(const struct ipview *view, unsigned index)
{
    return bits_read(view->data + view->routing + LIST_AT + 16 * index, true);
}

void srh_advance(uint8_t *packet, const struct ipview *view, unsigned index)
{
    uint8_t *header = packet + view->routing;
    header[SRH_LEFT_AT] = (uint8_t)index;
    memcpy(packet + DESTINATION_AT, header + LIST_AT + 16 * index, 16);
}
