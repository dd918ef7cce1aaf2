/* One key exchange: X25519 (RFC 8031) or P-256 (RFC 5903). The owner wipes it after use. */
#pragma once

#include "services/mesh/ike/payloads.h"

#define KEX_SECRET_SIZE 32 /* of a private value, and of the shared one */

struct kex {
    uint16_t group; /* 0 for none */
    uint8_t secret[KEX_SECRET_SIZE];
    uint8_t value[64];
};

/* Works out the public value from `group` and a random `secret`. False for the one secret in four
 * billion that P-256 cannot use. */
bool kex_prepare(struct kex *kex);
void kex_write(struct payload_writer *writer, const struct kex *kex);
/* False if the peer's value is not on the curve (RFC 6989 2.3) or is of low order. */
bool kex_agree(const struct kex *kex, struct cursor theirs, uint8_t shared[KEX_SECRET_SIZE]);
