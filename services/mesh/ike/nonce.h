/* Nonces (RFC 7296 2.10, 3.9). */
#pragma once

#include "services/mesh/ike/draft.h"
#include "services/mesh/ike/payloads.h"

#define NONCE_SIZE 32 /* ours: at least half the key of each PRF that is offered */

struct nonce {
    uint8_t bytes[NONCE_SIZE_MAX];
    size_t size;
};

/* `bytes` is a payload's, and so NONCE_SIZE_MAX at most. */
struct nonce nonce_copy(struct cursor bytes);
struct cursor nonce_bytes(const struct nonce *nonce);
void nonce_write(struct draft *draft, const struct nonce *nonce);
/* In the order that settles a collision (2.8.1). */
bool nonce_is_lower(struct cursor a, struct cursor b);
struct cursor nonce_lower(struct cursor a, struct cursor b);
