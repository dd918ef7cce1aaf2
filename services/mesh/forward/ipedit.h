/* Writes and changes the headers of IP packets. Each function leaves the checksums right. */
#pragma once

#include "services/mesh/forward/ipview.h"

#define IPEDIT_ECN_MASK 3 /* of the traffic class; with both bits set, congestion was met */

/* A header without options before `payload_size` bytes. Returns the header's size. */
size_t ipedit_header(uint8_t *out, const struct address *from, const struct address *to,
                     uint8_t protocol, uint8_t hop_limit, size_t payload_size);
void ipedit_checksum4(uint8_t *header);

/* `packet` has been through ipview_read. */
void ipedit_hop_limit(uint8_t *packet, uint8_t hop_limit);
void ipedit_mark_congested(uint8_t *packet);

/* Whether this is a TCP SYN or SYN-ACK. */
bool ipedit_is_syn(const struct ipview *view);
/* Lowers the MSS of such a packet so that the answers fit `mtu` (RFC 9293 3.7.1). */
void ipedit_clamp_mss(uint8_t *packet, const struct ipview *view, size_t mtu);
