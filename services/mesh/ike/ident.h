/* Identities (RFC 7296 3.5): an FQDN, a mail or IP address, a key id or a distinguished name. */
#pragma once

#include "lib/base/error.h"
#include "proto/overlay.h"
#include "services/mesh/ike/payloads.h"

/* The body of an ID payload: the type, three zeros, the value. */
struct ident {
    uint8_t bytes[4 + IKE_ID_SIZE_MAX];
    size_t size;
};

struct ident_text {
    char text[100];
};

/* Fails with FAULT_USAGE. */
bool ident_parse(const char *text, struct ident *out, struct error *error);
/* The customary key id: the SHA-1 of the SubjectPublicKeyInfo. It names the key, and proves
 * nothing. */
struct ident ident_of_key(const uint8_t key[OVERLAY_KEY_SIZE]);
/* An FQDN or a mail address matches in any case, and a DN in any case and string type. */
bool ident_matches(const struct ident *ident, struct cursor body);
/* Printable ASCII, cut to fit. */
struct ident_text ident_format(struct cursor body);
