/* The encrypted (SK) payload and its fragments (RFC 5282, RFC 7634 3, RFC 7383). */
#pragma once

#include "lib/base/buffer.h"
#include "services/mesh/common/tunnel.h"
#include "services/mesh/ike/payloads.h"

/* For one direction. */
struct sk_payload_key {
    uint16_t cipher;
    uint8_t bytes[TUNNEL_KEY_SIZE];
    uint64_t next_iv;
};

/* What was wrong outside the encrypted payloads of an authentic message. */
struct sk_payload_errors {
    uint8_t unsupported; /* the type of an unknown critical payload in the clear, or 0 */
    bool bad_padding;
};

/* The decrypted contents of one datagram. */
struct sk_payload {
    uint8_t first;
    unsigned number, total; /* both 0 unless it is a fragment */
    struct cursor plain;
    struct sk_payload_errors errors;
};

/* The fragments of one message so far. Start from {0}. */
struct sk_payload_fragments {
    struct buffer bytes;
    struct {
        uint16_t start, size;
    } pieces[IKE_FRAGMENTS_MAX];
    uint64_t have; /* a bit for each */
    unsigned total;
    uint8_t first;
    struct sk_payload_errors errors;
};

/* Appends the datagrams of a message to `out`, each after two bytes of length. `header->first` is
 * the type that `plain` starts with. A message of more than `room` bytes is fragmented. */
void sk_payload_seal(struct sk_payload_key *key, const struct header *header, struct cursor plain,
                     size_t room, struct buffer *out);
/* False unless it is authentic. `out->plain` lies in `space`. */
bool sk_payload_open(const struct sk_payload_key *key, const struct header *header,
                     uint8_t space[IKE_MESSAGE_SIZE_MAX], struct sk_payload *out);
/* Adds a fragment. With the last one, it returns true and `fragment` becomes the whole message,
 * which lies in `space`. */
bool sk_payload_reassemble(struct sk_payload_fragments *fragments, struct sk_payload *fragment,
                           uint8_t space[IKE_MESSAGE_SIZE_MAX]);
void sk_payload_clear(struct sk_payload_fragments *fragments);
