/* The echo requests with which the service times and traces paths. A trace has to carry the very
 * addresses that it asks about, so its answers are told from the host's by a mark in the data. */
#pragma once

#include "services/mesh/forward/icmp.h"

size_t echo_write(uint8_t out[ICMP_SIZE_MAX], const struct address *from, const struct address *to,
                  uint8_t hop_limit, uint64_t token);

struct echo_answer {
    enum icmp_kind kind; /* a reply or an error */
    uint64_t token;
    bool wrapped;  /* the error is about the steered packet that the request was in */
    uint64_t node; /* the prefix of the node that signed the error, or 0 */
};

/* False unless the packet answers such a request. The checksum is not looked at. */
bool echo_read_answer(const struct ipview *view, struct echo_answer *answer);

/* Copies the packet with `node` written in, if it is such a request. All relays without an IPv4
 * address send errors from the same one, so this is what names them. */
bool echo_sign(const struct ipview *view, uint64_t node, uint8_t out[ICMP_SIZE_MAX]);
