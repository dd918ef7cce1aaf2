/* ICMP and ICMPv6 (RFC 792, 4443): errors, and the echoes that probe paths. */
#pragma once

#include "services/mesh/forward/ipview.h"

#define ICMP_SIZE_MAX IPVIEW_MIN_MTU6 /* of the packets that are made here */

enum icmp_kind {
    ICMP_KIND_OTHER,
    ICMP_KIND_REQUEST,
    ICMP_KIND_REPLY,
    /* The rest are errors. */
    ICMP_KIND_NO_ROUTE,
    ICMP_KIND_PROHIBITED,
    ICMP_KIND_TOO_BIG,
    ICMP_KIND_EXPIRED,
    ICMP_KIND_BAD_FIELD,
    ICMP_KIND_BAD_OPTION,
    ICMP_KIND_BAD_PAYLOAD, /* of a packet for a SID (RFC 8754 4.3.1.2) */
};

struct icmp_message {
    enum icmp_kind kind;
    uint32_t value;     /* the MTU, the offset of what is bad, or an echo's id and sequence */
    struct cursor body; /* what an error quotes, or an echo's data */
};

/* ICMP_KIND_OTHER for a packet that is no ICMP. The checksum is not looked at. */
struct icmp_message icmp_read(const struct ipview *view);
bool icmp_checksum_holds(const struct ipview *view);
/* Whether that error may be sent about this packet, given that its addresses are unicast (RFC 4443
 * 2.4, RFC 1812 4.3.2.7). */
bool icmp_may_answer(const struct ipview *view, enum icmp_kind error);
/* A whole packet. The body is cut to what an error may quote, or to ICMP_SIZE_MAX for an echo. */
size_t icmp_write(uint8_t out[ICMP_SIZE_MAX], const struct address *from, const struct address *to,
                  uint8_t hop_limit, const struct icmp_message *message);
/* Turns an echo request, whose view this is, into its reply. */
void icmp_reflect6(uint8_t *packet, const struct ipview *view);

/* The echo requests with which the service times and traces paths. A trace has to carry the very
 * addresses that it asks about, so its answers are told from the host's by a mark in the data. */

size_t icmp_write_probe(uint8_t out[ICMP_SIZE_MAX], const struct address *from,
                        const struct address *to, uint8_t hop_limit, uint64_t token);

struct icmp_probe_answer {
    enum icmp_kind kind; /* a reply or an error */
    uint64_t token;
    bool wrapped;  /* the error is about the steered packet that the request was in */
    uint64_t node; /* the prefix of the node that signed the error, or 0 */
};

/* False unless the packet answers such a request. The checksum is not looked at. */
bool icmp_read_probe_answer(const struct ipview *view, struct icmp_probe_answer *answer);

/* Copies the packet with `node` written in, if it is such a request. All relays without an IPv4
 * address send errors from the same one, so this is what names them. */
bool icmp_sign_probe(const struct ipview *view, uint64_t node, uint8_t out[ICMP_SIZE_MAX]);
