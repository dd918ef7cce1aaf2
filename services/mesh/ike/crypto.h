/* PRFs, signatures and nonces. Key exchanges are in kex.h, and ciphers in sk_payload.h. */
#pragma once

#include <openssl/types.h>

#include "proto/overlay.h"
#include "services/mesh/ike/payloads.h"

/* Ends the process if OpenSSL failed at something that no input can make it fail. */
void crypto_require(bool done);

/* The pseudorandom functions (RFC 4868) and prf+ (RFC 7296 2.13). `prf` is PRF_SHA256 or
 * PRF_SHA384. An input comes in parts, which are joined. */
#define PRF_SIZE_MAX 48
size_t crypto_prf_size(uint16_t prf); /* of its output, and of its keys */
void crypto_prf(uint16_t prf, struct cursor key, const struct cursor *parts, size_t count,
                uint8_t *out);
void crypto_prf_plus(uint16_t prf, struct cursor key, const struct cursor *parts, size_t count,
                     uint8_t *out, size_t size);

/* The AUTH payload with Ed25519 (RFC 7427 3, RFC 8420). */
void crypto_write_auth(struct payload_writer *writer, EVP_PKEY *key, struct cursor octets);
/* Checks the body of such a payload. */
bool crypto_check_auth(struct cursor auth, const uint8_t key[OVERLAY_KEY_SIZE],
                       struct cursor octets);

#define NONCE_SIZE 32 /* ours: at least half the key of each PRF offered (RFC 7296 2.10) */

struct nonce {
    uint8_t bytes[NONCE_SIZE_MAX];
    size_t size;
};

/* `bytes` is a payload's, and so NONCE_SIZE_MAX at most. */
struct nonce nonce_copy(struct cursor bytes);
struct cursor nonce_bytes(const struct nonce *nonce);
void nonce_write(struct payload_writer *writer, const struct nonce *nonce);
/* In the order that resolves a rekey collision (2.8.1). */
bool nonce_is_lower(struct cursor a, struct cursor b);
struct cursor nonce_lower(struct cursor a, struct cursor b);
