/* The AUTH payload with Ed25519 (RFC 7427 3, RFC 8420). */
#pragma once

#include <openssl/types.h>

#include "proto/overlay.h"
#include "services/mesh/ike/draft.h"
#include "services/mesh/ike/payloads.h"

void signature_write(struct draft *draft, EVP_PKEY *key, struct cursor octets);
/* `auth` is the payload's body. */
bool signature_check(struct cursor auth, const uint8_t key[OVERLAY_KEY_SIZE], struct cursor octets);
