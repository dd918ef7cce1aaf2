/* The credentials of an Authorization header, in both schemes. */
#include <string.h>

#include "proto/ticket.h"
#include "tests/fuzz/fuzz.h"

static const uint8_t key[TICKET_MAC_SIZE] = {1};
static struct ticket_exchange minted = {.dialer_nonce = {2}};

void fuzz_seeds(void)
{
    const struct msg_claims claims = {
        "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", true, false, 600};
    ticket_mint(&minted.ticket, &claims, key);
    fuzz_seed_text(ticket_format(&minted.ticket).text);
    fuzz_seed_text(ticket_format_request(&minted).text);
}

static bool has_minted_claims(const struct ticket *ticket)
{
    return ticket->claims_size == minted.ticket.claims_size &&
           memcmp(ticket->claims, minted.ticket.claims, ticket->claims_size) == 0;
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    const char *text = arena_copy(arena, bytes, size);
    struct ticket_exchange exchange = {0};
    struct msg_claims claims;
    uint8_t proof[TICKET_MAC_SIZE];
    if (ticket_parse(text, &exchange.ticket)) {
        ticket_claims(&exchange.ticket, &claims, arena);
        fuzz_assert(strcasecmp(ticket_format(&exchange.ticket).text, text) == 0);
        fuzz_assert(!ticket_is_genuine(&exchange.ticket, key) ||
                    has_minted_claims(&exchange.ticket));
    }
    if (ticket_parse_request(text, &exchange, proof)) {
        ticket_claims(&exchange.ticket, &claims, arena);
        ticket_derive(&exchange.ticket, key);
        fuzz_assert(!ticket_is_proof(&exchange, TICKET_STEP_REQUEST, proof) ||
                    has_minted_claims(&exchange.ticket));
    }
}
