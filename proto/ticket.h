/* Tickets, and the proofs that open a stream. No I/O: keys, nonces and the time come from the
 * caller.
 *
 * A ticket is `fw1.CLAIMS.SECRET` in hex, where SECRET is the HMAC of CLAIMS under a key that only
 * the issuer has. So the issuer can work the secret out from the claims, and a stream shows only
 * the claims and MACs made with the secret. */
#pragma once

#include "lib/base/address.h"
#include "proto/messages.h"

#define TICKET_MAC_SIZE 32 /* of a key, a secret and a proof */
#define TICKET_NONCE_SIZE 16
#define TICKET_CLAIMS_MAX 128

/* The schemes of the Authorization header, and the protocol of the Upgrade header. */
#define TICKET_BEARER "Bearer"
#define TICKET_STREAM "Fourwire"
#define TICKET_UPGRADE "fourwire/1"

/* Under TLS this header may carry the dialer's proof and the stream's first bytes, in hex. The
 * gateway's nonce is then exported from the TLS connection, under that label. */
#define TICKET_EARLY_HEADER "Fourwire-Early"
#define TICKET_EARLY_LABEL "EXPERIMENTAL fourwire/1 gateway nonce"
#define TICKET_EARLY_MAX 4096 /* of those bytes */

struct ticket {
    uint8_t claims[TICKET_CLAIMS_MAX];
    size_t claims_size;
    uint8_t secret[TICKET_MAC_SIZE];
};

/* All that the proofs of one stream cover. Start from {0}. */
struct ticket_exchange {
    struct ticket ticket;
    uint8_t dialer_nonce[TICKET_NONCE_SIZE];
    uint8_t gateway_nonce[TICKET_NONCE_SIZE]; /* zero in the request */
    /* Where a plain stream was dialled, so that whoever holds one address cannot relay the proofs
     * to another. Zero under TLS, where the pin does that. */
    struct address address;
    uint16_t port;
};

enum ticket_step {
    TICKET_STEP_REQUEST = 1,
    TICKET_STEP_GATEWAY = 2,
    TICKET_STEP_DIALER = 3,
};

/* What the gateway sends after the 101. */
struct ticket_challenge {
    uint8_t nonce[TICKET_NONCE_SIZE];
    uint8_t proof[TICKET_MAC_SIZE];
};

struct ticket_text {
    char text[LIMIT_TICKET + 1];
};

void ticket_mint(struct ticket *out, const struct msg_claims *claims,
                 const uint8_t key[TICKET_MAC_SIZE]);
/* Sets the secret to the one that `key` gives these claims. */
void ticket_derive(struct ticket *ticket, const uint8_t key[TICKET_MAC_SIZE]);
bool ticket_is_genuine(const struct ticket *ticket, const uint8_t key[TICKET_MAC_SIZE]);
/* Anyone's word until the ticket or a proof has been checked. */
bool ticket_claims(const struct ticket *ticket, struct msg_claims *out, struct arena *arena);

struct ticket_text ticket_format(const struct ticket *ticket);
bool ticket_parse(const char *text, struct ticket *out);

void ticket_prove(const struct ticket_exchange *exchange, enum ticket_step step,
                  uint8_t out[TICKET_MAC_SIZE]);
bool ticket_is_proof(const struct ticket_exchange *exchange, enum ticket_step step,
                     const uint8_t proof[TICKET_MAC_SIZE]);

/* The credentials of a stream's request: `fw1.CLAIMS.NONCE.PROOF`. Parsing fills the claims and the
 * dialer's nonce. */
struct ticket_text ticket_format_request(const struct ticket_exchange *exchange);
bool ticket_parse_request(const char *text, struct ticket_exchange *exchange,
                          uint8_t proof[TICKET_MAC_SIZE]);
