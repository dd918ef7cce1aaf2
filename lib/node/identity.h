/* The node's Ed25519 key and its self-signed certificate: key.pem and cert.pem in the data folder.
 */
#pragma once

#include <openssl/types.h>

#include "lib/base/limits.h"
#include "lib/config/home.h"
#include "proto/overlay.h"

/* Never changes once loaded, so threads may share it. */
struct identity {
    EVP_PKEY *key;
    X509 *certificate;
    char tls_sha256[LIMIT_FINGERPRINT + 1];
};

/* Makes the key unless there is one; never replaces one. */
bool identity_create(const struct home *home, struct error *error);
/* With no key, fails with FAULT_USAGE and names `fourwire init`. */
bool identity_load(struct identity *identity, const struct home *home, struct error *error);
/* A new one that is in no file. */
bool identity_make_up(struct identity *identity, struct error *error);
void identity_free(struct identity *identity);

/* SHA-256 of the certificate's public key (DER SubjectPublicKeyInfo), in hex. */
bool identity_fingerprint(const X509 *certificate, char out[LIMIT_FINGERPRINT + 1]);

/* The node's mesh key: an Ed25519 key of its own, mesh-key.pem in the data folder. */

/* Makes the key if there is none; never replaces one. Free the result with EVP_PKEY_free. */
EVP_PKEY *identity_load_mesh_key(const struct home *home, uint8_t public_key[OVERLAY_KEY_SIZE],
                                 struct error *error);
/* The same for a caller that needs only the public half, in hex. Empty after a failure. */
struct mesh_key_text {
    char text[2 * OVERLAY_KEY_SIZE + 1];
};
bool identity_mesh_public_key(const struct home *home, struct mesh_key_text *out,
                              struct error *error);
/* A foreign router's public key, from a PEM file. Fails with FAULT_USAGE. */
bool identity_read_mesh_public_key(const char *path, uint8_t out[OVERLAY_KEY_SIZE],
                                   struct error *error);
