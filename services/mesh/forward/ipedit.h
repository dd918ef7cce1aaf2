/* Writes and changes the headers of IP packets. Each function leaves the checksums right. */
#pragma once

#include "services/mesh/forward/ipview.h"

#define IPEDIT_ECT_1 1
#define IPEDIT_ECT_0 2
#define IPEDIT_ECN_MASK 3 /* of the traffic class; with both bits set, congestion was met */

/* A header without options before `payload_size` bytes. Returns the header's size. */
size_t ipedit_header(uint8_t *out, const struct address *from, const struct address *to,
                     uint8_t protocol, uint8_t hop_limit, size_t payload_size);
void ipedit_checksum4(uint8_t *header);

/* `packet` has been through ipview_read. */
void ipedit_hop_limit(uint8_t *packet, uint8_t hop_limit);
void ipedit_mark_congested(uint8_t *packet);

static inline uint8_t ipedit_ecn(const uint8_t *packet)
{
    return (packet[0] >> 4 == 6 ? packet[1] >> 4 : packet[1]) & IPEDIT_ECN_MASK;
}

/* Gives a packet that leaves a tunnel the mark of the outer header (RFC 6040 4.2). False if it must
 * be dropped: it met congestion, and its sender would not understand a mark. */
bool ipedit_take_outer_ecn(uint8_t *packet, uint8_t outer);

/* Whether this is a TCP SYN or SYN-ACK. */
bool ipedit_is_syn(const struct ipview *view);
/* Lowers the MSS of such a packet so that the answers fit `mtu` (RFC 9293 3.7.1). */
void ipedit_clamp_mss(uint8_t *packet, const struct ipview *view, size_t mtu);
