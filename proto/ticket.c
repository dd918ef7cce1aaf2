#include "proto/ticket.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"
#include "proto/packed.h"

#define PREFIX "fw1"

static void mac(const uint8_t key[TICKET_MAC_SIZE], const uint8_t *bytes, size_t size,
                uint8_t out[TICKET_MAC_SIZE])
{
    if (!HMAC(EVP_sha256(), key, TICKET_MAC_SIZE, bytes, size, out, NULL))
        abort();
}

void ticket_derive(struct ticket *ticket, const uint8_t key[TICKET_MAC_SIZE])
{
    mac(key, ticket->claims, ticket->claims_size, ticket->secret);
}

void ticket_mint(struct ticket *out, const struct msg_claims *claims,
                 const uint8_t key[TICKET_MAC_SIZE])
{
    struct buffer packed = {0};
    packed_encode(schema_claims(), claims, &packed);
    if (packed.size > sizeof out->claims)
        abort();
    *out = (struct ticket){.claims_size = packed.size};
    memcpy(out->claims, packed.data, packed.size);
    buffer_free(&packed);
    ticket_derive(out, key);
}

bool ticket_is_genuine(const struct ticket *ticket, const uint8_t key[TICKET_MAC_SIZE])
{
    uint8_t secret[TICKET_MAC_SIZE];
    mac(key, ticket->claims, ticket->claims_size, secret);
    bool same = CRYPTO_memcmp(secret, ticket->secret, sizeof secret) == 0;
    OPENSSL_cleanse(secret, sizeof secret);
    return same;
}

bool ticket_claims(const struct ticket *ticket, struct msg_claims *out, struct arena *arena)
{
    struct error error;
    return packed_decode(schema_claims(), (struct blob){ticket->claims, ticket->claims_size}, out,
                         arena, &error);
}

static void add_part(struct ticket_text *out, const uint8_t *bytes, size_t size)
{
    char *end = out->text + strlen(out->text);
    *end = '.';
    text_hex(end + 1, bytes, size);
}

static bool take_part(char **rest, uint8_t *out, size_t size)
{
    const char *part = strsep(rest, ".");
    return part && text_unhex(out, size, part);
}

/* Leaves `*rest` in `copy`, at the part after the claims. */
static bool take_claims(const char *text, struct ticket_text *copy, char **rest, struct ticket *out)
{
    *rest = copy->text;
    if (!text_copy(copy->text, sizeof copy->text, text) || strcmp(strsep(rest, "."), PREFIX) != 0 ||
        !*rest)
        return false;
    size_t size = strcspn(*rest, ".") / 2;
    *out = (struct ticket){.claims_size = size <= TICKET_CLAIMS_MAX ? size : 0};
    return out->claims_size && take_part(rest, out->claims, size);
}

struct ticket_text ticket_format(const struct ticket *ticket)
{
    struct ticket_text out = {PREFIX};
    add_part(&out, ticket->claims, ticket->claims_size);
    add_part(&out, ticket->secret, sizeof ticket->secret);
    return out;
}

bool ticket_parse(const char *text, struct ticket *out)
{
    struct ticket_text copy;
    char *rest;
    bool ok = take_claims(text, &copy, &rest, out) &&
              take_part(&rest, out->secret, sizeof out->secret) && !rest;
    OPENSSL_cleanse(&copy, sizeof copy);
    return ok;
}

void ticket_prove(const struct ticket_exchange *exchange, enum ticket_step step,
                  uint8_t out[TICKET_MAC_SIZE])
{
    int family = exchange->address.family;
    uint8_t head[] = {(uint8_t)step,
                      family == AF_INET6  ? 6
                      : family == AF_INET ? 4
                                          : 0,
                      (uint8_t)(exchange->port >> 8), (uint8_t)exchange->port};
    struct buffer covered = {0};
    buffer_add(&covered, TICKET_UPGRADE, strlen(TICKET_UPGRADE));
    buffer_add(&covered, head, sizeof head);
    buffer_add(&covered, exchange->address.bytes, sizeof exchange->address.bytes);
    buffer_add(&covered, exchange->dialer_nonce, TICKET_NONCE_SIZE);
    buffer_add(&covered, exchange->gateway_nonce, TICKET_NONCE_SIZE);
    mac(exchange->ticket.secret, covered.data, covered.size, out);
    buffer_free(&covered);
}

bool ticket_is_proof(const struct ticket_exchange *exchange, enum ticket_step step,
                     const uint8_t proof[TICKET_MAC_SIZE])
{
    uint8_t right[TICKET_MAC_SIZE];
    ticket_prove(exchange, step, right);
    return CRYPTO_memcmp(right, proof, sizeof right) == 0;
}

struct ticket_text ticket_format_request(const struct ticket_exchange *exchange)
{
    uint8_t proof[TICKET_MAC_SIZE];
    ticket_prove(exchange, TICKET_STEP_REQUEST, proof);
    struct ticket_text out = {PREFIX};
    add_part(&out, exchange->ticket.claims, exchange->ticket.claims_size);
    add_part(&out, exchange->dialer_nonce, TICKET_NONCE_SIZE);
    add_part(&out, proof, sizeof proof);
    return out;
}

bool ticket_parse_request(const char *text, struct ticket_exchange *exchange,
                          uint8_t proof[TICKET_MAC_SIZE])
{
    struct ticket_text copy;
    char *rest;
    return take_claims(text, &copy, &rest, &exchange->ticket) &&
           take_part(&rest, exchange->dialer_nonce, TICKET_NONCE_SIZE) &&
           take_part(&rest, proof, TICKET_MAC_SIZE) && !rest;
}
