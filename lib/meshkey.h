/* The node's mesh key: an Ed25519 key of its own, mesh-key.pem in the data folder. */
#pragma once

#include <openssl/types.h>

#include "lib/home.h"
#include "proto/overlay.h"

/* Makes the key if there is none; never replaces one. Free the result with EVP_PKEY_free. */
EVP_PKEY *meshkey_load(const struct home *home, uint8_t public_key[OVERLAY_KEY_SIZE],
                       struct error *error);
/* The same for a caller that needs only the public half, in hex. Empty after a failure. */
struct meshkey_text {
    char text[2 * OVERLAY_KEY_SIZE + 1];
};
bool meshkey_public(const struct home *home, struct meshkey_text *out, struct error *error);
/* A foreign router's public key, from a PEM file. Fails with FAULT_USAGE. */
bool meshkey_read_public(const char *path, uint8_t out[OVERLAY_KEY_SIZE], struct error *error);
