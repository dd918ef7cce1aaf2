#include "proto/ticket.h"
#include "tests/unit/unit.h"

static const uint8_t key[TICKET_MAC_SIZE] = {1}, other_key[TICKET_MAC_SIZE] = {2};
static const struct msg_claims claims = {
    "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", true, false, LIMIT_NUMBER};

TEST(a_ticket_says_what_was_minted)
{
    struct ticket minted, parsed;
    struct msg_claims read;
    struct arena arena = {0};
    ticket_mint(&minted, &claims, key);
    assert_true(ticket_parse(ticket_format(&minted).text, &parsed));
    assert_true(ticket_is_genuine(&parsed, key));
    assert_false(ticket_is_genuine(&parsed, other_key));
    assert_true(ticket_claims(&parsed, &read, &arena));
    assert_string_equal(read.tls_sha256, claims.tls_sha256);
    assert_true(read.may_read && !read.may_write && read.expires == claims.expires);
    arena_free(&arena);
}

TEST(no_changed_or_shortened_ticket_is_genuine)
{
    struct ticket minted, parsed;
    ticket_mint(&minted, &claims, key);
    const struct ticket_text text = ticket_format(&minted);
    for (size_t i = 0; i <= strlen(text.text); i++) {
        for (const char *letter = "\0.0f "; *letter != ' '; letter++) {
            struct ticket_text changed = text;
            changed.text[i] = *letter;
            if (text.text[i] != *letter && ticket_parse(changed.text, &parsed))
                assert_false(ticket_is_genuine(&parsed, key));
        }
    }
    char long_text[2 * LIMIT_TICKET] = "fw1.";
    for (size_t i = strlen(long_text); i + 1 < sizeof long_text; i++) {
        long_text[i] = 'a';
        assert_false(ticket_parse(long_text, &parsed));
    }
}

TEST(the_issuer_can_check_a_request_from_its_claims)
{
    struct ticket_exchange dialer = {.dialer_nonce = {5}}, gateway = {0};
    uint8_t proof[TICKET_MAC_SIZE];
    ticket_mint(&dialer.ticket, &claims, key);
    struct ticket_text request = ticket_format_request(&dialer);
    assert_false(ticket_parse(request.text, &gateway.ticket));
    assert_true(ticket_parse_request(request.text, &gateway, proof));
    assert_false(ticket_is_proof(&gateway, TICKET_STEP_REQUEST, proof));
    ticket_derive(&gateway.ticket, key);
    assert_true(ticket_is_proof(&gateway, TICKET_STEP_REQUEST, proof));
}

TEST(a_proof_holds_for_one_step_place_and_pair_of_nonces)
{
    struct ticket_exchange exchange = {.address = {AF_INET, {10, 0, 0, 1}}, .port = 5201};
    uint8_t proof[TICKET_MAC_SIZE];
    ticket_mint(&exchange.ticket, &claims, key);
    ticket_prove(&exchange, TICKET_STEP_GATEWAY, proof);
    assert_true(ticket_is_proof(&exchange, TICKET_STEP_GATEWAY, proof));
    assert_false(ticket_is_proof(&exchange, TICKET_STEP_DIALER, proof));
    struct ticket_exchange others[] = {exchange, exchange, exchange, exchange, exchange};
    others[0].dialer_nonce[15]++;
    others[1].gateway_nonce[15]++;
    others[2].address.bytes[3]++;
    others[3].address.family = AF_INET6;
    others[4].port++;
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        assert_false(ticket_is_proof(&others[i], TICKET_STEP_GATEWAY, proof));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ticket_says_what_was_minted),
        cmocka_unit_test(no_changed_or_shortened_ticket_is_genuine),
        cmocka_unit_test(the_issuer_can_check_a_request_from_its_claims),
        cmocka_unit_test(a_proof_holds_for_one_step_place_and_pair_of_nonces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
