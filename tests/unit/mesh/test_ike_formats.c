/* Published vectors, and what the readers of payloads take and refuse. */
#include "tests/unit/unit.h"

#include <openssl/evp.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/mesh/ike/crypto.h"
#include "services/mesh/ike/ike.h"
#include "services/mesh/ike/state.h"
#include "services/mesh/ike/traffic_selectors.h"

/* Good for the next 15 calls. Spaces are ignored. */
static struct cursor hex(const char *text)
{
    static uint8_t pool[16][512];
    static unsigned turn;
    uint8_t *bytes = pool[turn++ % COUNT_OF(pool)];
    size_t size = 0;
    for (; *(text += strspn(text, " ")); text += 2)
        assert_true(text_unhex(&bytes[size++], 1, (char[]){text[0], text[1], 0}));
    return cursor_over(bytes, size);
}

static void assert_hex(const void *bytes, size_t size, const char *text)
{
    struct cursor expected = hex(text);
    assert_int_equal(size, expected.left);
    assert_memory_equal(bytes, expected.next, size);
}

static struct kex kex_from(uint16_t group, const char *secret)
{
    struct kex kex = {.group = group};
    memcpy(kex.secret, hex(secret).next, sizeof kex.secret);
    assert_true(kex_prepare(&kex));
    return kex;
}

static void assert_exchange(const struct kex *kex, const char *payload, const char *theirs,
                            const char *expected)
{
    struct payload_writer writer = {0};
    uint8_t shared[KEX_SECRET_SIZE];
    kex_write(&writer, kex);
    assert_hex(writer.bytes, writer.size, payload);
    assert_true(kex_agree(kex, hex(theirs), shared));
    assert_hex(shared, sizeof shared, expected);
}

#define X25519_I "48d5ddd4061257ba166fa3f9bbdb74f1a4e81c089384fa77f790709f0dfbc766"
#define X25519_R "0be7c1f5aad87d7e448662673298a443478b859745179eaf564c79c0ef6eee25"
#define X25519_SHARED "c74950607a12327f3204d94b6825bfb068b7f8319a9e3708ed3d43ce8130c950"

TEST(x25519_of_rfc_8031_appendix_a)
{
    struct kex i =
        kex_from(GROUP_X25519, "751fb4308655b476b6789b7325f9ea8cddd16a58533ff6d9e60009464a5f9d94");
    struct kex r =
        kex_from(GROUP_X25519, "0a54645253290d60ddadd0e030bacd9e5501efdc220755a1e978f1b839a05688");
    assert_exchange(&i, "00000028 001f0000" X25519_I, X25519_R, X25519_SHARED);
    assert_exchange(&r, "00000028 001f0000" X25519_R, X25519_I, X25519_SHARED);

    uint8_t shared[KEX_SECRET_SIZE], value[32];
    memcpy(value, r.value, sizeof value);
    value[31] |= 0x80; /* which section 3.2 has a receiver ignore */
    assert_true(kex_agree(&i, cursor_over(value, 32), shared));
    assert_hex(shared, sizeof shared, X25519_SHARED);
    assert_false(kex_agree(&i, cursor_over(value, 31), shared));
    assert_false(kex_agree(&i, cursor_over((uint8_t[32]){0}, 32), shared));
    assert_false(kex_agree(&i, cursor_over((uint8_t[32]){1}, 32), shared));
}

#define P256_I                                                         \
    "dad0b65394221cf9b051e1feca5787d098dfe637fc90b9ef945d0c3772581180" \
    "5271a0461cdb8252d61f1c456fa3e59ab1f45b33accf5f58389e0577b8990bb3"
#define P256_R                                                         \
    "d12dfb5289c8d4f81208b70270398c342296970a0bccb74c736fc7554494bf63" \
    "56fbf3ca366cc23e8157854c13c58d6aac23f046ada30f8353e74f33039872ab"
#define P256_SHARED "d6840f6b42f6edafd13116e0e12565202fef8e9ece7dce03812464d04b9442de"

TEST(p256_of_rfc_5903_section_8_1)
{
    struct kex i =
        kex_from(GROUP_P256, "c88f01f510d9ac3f70a292daa2316de544e9aab8afe84049c62a9c57862d1433");
    struct kex r =
        kex_from(GROUP_P256, "c6ef9c5d78ae012a011164acb397ce2088685d8f06bf9be0b283ab46476bee53");
    assert_exchange(&i, "00000048 00130000" P256_I, P256_R, P256_SHARED);
    assert_exchange(&r, "00000048 00130000" P256_R, P256_I, P256_SHARED);

    uint8_t shared[KEX_SECRET_SIZE];
    r.value[63] ^= 1;
    assert_false(kex_agree(&i, cursor_over(r.value, 64), shared));
    assert_false(kex_agree(&i, cursor_over((uint8_t[64]){0}, 64), shared));
    memset(i.secret, 0xff, sizeof i.secret);
    assert_false(kex_prepare(&i));
}

/* RFC 8420 gives the algorithm's bytes (A.1), and RFC 8032 the signature (7.1, test 2). */
TEST(ed25519_of_rfc_8420_and_rfc_8032)
{
    struct cursor secret = hex("4ccd089b28ff96da9db6c346ec114e0f5b8a319f35aba624da8cf6ed4fb8a6fb");
    struct cursor public = hex("3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c");
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret.next, secret.left);
    struct payload_writer writer = {0};
    struct cursor message = hex("72");
    crypto_write_auth(&writer, key, message);
    EVP_PKEY_free(key);
    assert_hex(writer.bytes, writer.size,
               "00000050 0e000000 07 300506032b6570"
               "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
               "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00");
    struct cursor body = cursor_over(writer.bytes + 4, writer.size - 4);
    assert_true(crypto_check_auth(body, public.next, message));
    assert_false(crypto_check_auth(body, public.next, hex("73")));
    for (size_t i = 4; i < writer.size; i++) {
        writer.bytes[i] ^= 1;
        assert_int_equal(crypto_check_auth(body, public.next, message),
                         i >= 5 && i < 8); /* reserved */
        writer.bytes[i] ^= 1;
    }
}

TEST(prfs_of_rfc_4868_section_2_7_1)
{
    uint8_t out[PRF_SIZE_MAX];
    struct cursor key = cursor_over("Jefe", 4);
    struct cursor parts[] = {cursor_over("what do ya want ", 16), cursor_over("for nothing?", 12)};
    crypto_prf(PRF_SHA256, key, parts, 2, out);
    assert_hex(out, crypto_prf_size(PRF_SHA256),
               "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    crypto_prf(PRF_SHA384, key, parts, 2, out);
    assert_hex(out, crypto_prf_size(PRF_SHA384),
               "af45d2e376484031617f78d2b58a6b1b9c7ef464f5a01b47e42ec3736322445e"
               "8e2240ca5e69e2c78b3239ecfab21649");
}

/* prf+ is the same function as HKDF-Expand. */
TEST(prf_plus_by_rfc_5869_appendix_a_1)
{
    uint8_t out[42];
    crypto_prf_plus(PRF_SHA256,
                    hex("077709362c2e32df0ddc3f0dc47bba6390b6c73bb50f9c3122ec844ad7c2b3e5"),
                    (struct cursor[]){hex("f0f1f2f3"), hex("f4f5f6f7f8f9")}, 2, out, sizeof out);
    assert_hex(out, sizeof out,
               "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf"
               "34007208d5b887185865");
}

static uint8_t space[IKE_MESSAGE_SIZE_MAX];

static bool opens(const struct sk_payload_key *key, struct cursor datagram, struct sk_payload *out)
{
    struct header header;
    return payloads_read_header(datagram, &header) && sk_payload_open(key, &header, space, out);
}

TEST(the_ike_message_of_rfc_7634_appendix_b)
{
    struct sk_payload_key key = {.cipher = CIPHER_CHACHA20_POLY1305, .next_iv = 0x1011121314151617};
    memcpy(key.bytes,
           hex("808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9f a0a1a2a3").next,
           sizeof key.bytes);
    struct header header = {.spi_i = 0xc0c1c2c3c4c5c6c7,
                            .spi_r = 0xd0d1d2d3d4d5d6d7,
                            .first = PAYLOAD_NOTIFY,
                            .exchange = EXCHANGE_INFORMATIONAL,
                            .id = 9};
    struct buffer sealed = {0};
    sk_payload_seal(&key, &header, hex("0000000c 00004001 0000000a"), SIZE_MAX, &sealed);
    struct cursor datagram = cursor_over(sealed.data + 2, sealed.size - 2);
    assert_hex(datagram.next, datagram.left,
               "00000000 c0c1c2c3c4c5c6c7 d0d1d2d3d4d5d6d7 2e202500 00000009 00000045 29000029"
               "1011121314151617 610394701f8d017f7c12924889 6b71bfe25236efd7cdc67066906315b2");
    struct sk_payload decrypted = {0};
    assert_true(opens(&key, datagram, &decrypted));
    assert_hex(decrypted.plain.next, decrypted.plain.left, "0000000c 00004001 0000000a");
    for (size_t i = 2; i < sealed.size; i++) {
        sealed.data[i] ^= 1;
        assert_false(opens(&key, datagram, &decrypted));
        sealed.data[i] ^= 1;
    }
    buffer_free(&sealed);
}

static bool gather(struct sk_payload_fragments *fragments, unsigned number, unsigned total,
                   const char *text, struct sk_payload *out)
{
    *out = (struct sk_payload){.first = number == 1 ? PAYLOAD_IDI : 0,
                               .number = number,
                               .total = total,
                               .plain = cursor_over(text, strlen(text))};
    return sk_payload_reassemble(fragments, out, space);
}

TEST(fragments_come_in_any_order_and_a_greater_total_starts_again)
{
    struct sk_payload_fragments fragments = {0};
    struct sk_payload whole;
    assert_false(gather(&fragments, 1, 2, "abcd", &whole));
    assert_false(gather(&fragments, 3, 3, "ef", &whole));
    assert_false(gather(&fragments, 2, 2, "ef", &whole));
    assert_false(gather(&fragments, 3, 3, "xx", &whole));
    assert_false(gather(&fragments, 1, 3, "ab", &whole));
    assert_true(gather(&fragments, 2, 3, "cd", &whole));
    assert_int_equal(whole.first, PAYLOAD_IDI);
    assert_hex(whole.plain.next, whole.plain.left, "616263646566");

    char big[1001] = {0};
    memset(big, 'x', 1000);
    for (unsigned number = 1; number <= IKE_FRAGMENTS_MAX; number++)
        assert_false(gather(&fragments, number, IKE_FRAGMENTS_MAX, big, &whole));
    assert_in_range(fragments.bytes.size, 1000, IKE_MESSAGE_SIZE_MAX);
    sk_payload_clear(&fragments);
}

#define GCM_256 "0300000c 01000014 800e0100"
#define SHA_256 "03000008 02000005"
#define LAST_GROUP(id) "00000008 040000" id

TEST(a_proposal_is_taken_only_if_all_of_it_is_understood)
{
    static const struct algorithms algorithms = {
        {CIPHER_AES_GCM_16}, {PRF_SHA256}, {GROUP_X25519, GROUP_P256}, .pfs = true};
    static const struct {
        const char *sa;
        uint16_t error, group;
    } cases[] = {
        {"00000024 01010003" GCM_256 SHA_256 LAST_GROUP("1f"), 0, GROUP_X25519},
        {"00000024 01010003" GCM_256 SHA_256 LAST_GROUP("13"), NOTIFY_INVALID_KE_PAYLOAD,
         GROUP_P256},
        /* The group of the key exchange is preferred, wherever it stands. */
        {"0000002c 01010004" GCM_256 SHA_256 "03000008 04000013" LAST_GROUP("1f"), 0, GROUP_X25519},
        {"00000024 01010003" GCM_256 SHA_256 LAST_GROUP("0e"), NOTIFY_NO_PROPOSAL_CHOSEN, 0},
        {"00000024 01010003" GCM_256 SHA_256 LAST_GROUP("00"), NOTIFY_NO_PROPOSAL_CHOSEN, 0},
        {"00000024 01010003 0300000c 01000014 800e0080" SHA_256 LAST_GROUP("1f"),
         NOTIFY_NO_PROPOSAL_CHOSEN, 0},
        {"00000020 01010003 03000008 01000014" SHA_256 LAST_GROUP("1f"), NOTIFY_NO_PROPOSAL_CHOSEN,
         0},
        {"0000002c 01010004" GCM_256 SHA_256 "03000008 06000024" LAST_GROUP("1f"),
         NOTIFY_NO_PROPOSAL_CHOSEN, 0},
        {"00000024 01030003" GCM_256 SHA_256 LAST_GROUP("1f"), NOTIFY_NO_PROPOSAL_CHOSEN, 0},
        {"02000010 01010001" LAST_GROUP("1f") "00000024 02010003" GCM_256 SHA_256 LAST_GROUP("1f"),
         0, GROUP_X25519},
        {"00000024 01010004" GCM_256 SHA_256 LAST_GROUP("1f"), NOTIFY_INVALID_SYNTAX, 0},
        /* Lengths are checked behind the choice too, and in attributes. */
        {"02000024 01010003" GCM_256 SHA_256 LAST_GROUP("1f") "00000010 02010002" LAST_GROUP("1f"),
         NOTIFY_INVALID_SYNTAX, 0},
        {"00000030 01010004 0300000c 01000014 00630001" GCM_256 SHA_256 LAST_GROUP("1f"),
         NOTIFY_INVALID_SYNTAX, 0},
        {"00000031 01010004 0300000d 01000014 0063000100" GCM_256 SHA_256 LAST_GROUP("1f"), 0,
         GROUP_X25519},
        {"00000000 01010000", NOTIFY_INVALID_SYNTAX, 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct payloads request = {.sa = hex(cases[i].sa), .group = GROUP_X25519};
        struct proposal chosen;
        assert_int_equal(proposal_choose(&request, &algorithms, PROPOSAL_INITIAL_IKE, &chosen),
                         cases[i].error);
        assert_int_equal(chosen.group, cases[i].group);
        /* A response must be one choice, with the group that was sent. */
        assert_int_equal(
            proposal_check(&request, &algorithms, PROPOSAL_INITIAL_IKE, GROUP_X25519, &chosen),
            i == 0);
    }
}

TEST(selectors_lose_what_is_unknown_empty_or_repeated)
{
    struct tunnel_selectors read, everything = traffic_selectors_all();
    assert_true(
        traffic_selectors_read(hex("04000000 07060010 00500050 0a000001 0a000001  0a000008 01020304"
                                   "07000010 0000ffff 0a000000 0a0000ff"
                                   "07000010 0000ffff 0b000001 0b000000"),
                               &read));
    assert_int_equal(read.count, 1);
    assert_hex(read.items[0].last.bytes, 4, "0a0000ff");
    assert_true(traffic_selectors_within(&read, &everything));
    assert_false(traffic_selectors_within(&everything, &read));
    assert_false(traffic_selectors_read(hex("00000000"), &read));
    assert_false(
        traffic_selectors_read(hex("01000000 08000010 0000ffff 0a000000 0a0000ff"), &read));
}

static bool matches(const char *text, const char *body)
{
    struct ident ident;
    struct error error;
    assert_true(ident_parse(text, &ident, &error));
    return ident_matches(&ident, hex(body));
}

TEST(identities_are_compared_by_value)
{
    assert_true(matches("A.b", "02ffffff 612e42"));
    assert_false(matches("a.b", "02000000 612e6200"));
    assert_false(matches("a.b", "0b000000 612e62"));
    assert_true(matches("keyid:41", "0b000000 41"));
    assert_false(matches("keyid:41", "0b000000 61"));
    /* CN=Edge as a PrintableString, where ours is a UTF8String. */
    const char *edge = "09000000 300f310d300b 0603550403 1304 45646765";
    assert_true(matches(" CN = edge", edge));
    assert_false(matches("CN=edgy", edge));
    assert_false(matches("O=edge", edge));
    assert_false(matches("CN=edge, O=x", edge));
    assert_string_equal(ident_format(hex(edge)).text, "/CN=Edge");
    assert_string_equal(ident_format(hex("02000000 611b0aff62")).text, "a???b");

    const char *bad[] = {"",       "a b",       "@example.net", "me@",  "a@b@c", "2001:db8::g",
                         "keyid:", "keyid:abc", "CN=",          "XX=y", "CN=a,b"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        struct error error;
        assert_false(ike_check_id(bad[i], &error));
        assert_int_equal(error.fault, FAULT_USAGE);
    }
}

TEST(addresses_are_identities_of_their_own_types)
{
    const char *ipv6 = "05000000 20010db8 00000000 00000000 00000001";
    assert_true(matches("192.0.2.1", "01000000 c0000201"));
    assert_false(matches("192.0.2.65", "01000000 c0000261"));
    assert_true(matches("2001:DB8:0::1", ipv6));
    assert_true(matches("A+b@c", "03000000 612b624043"));
    assert_false(matches("a@c", "02000000 614063"));
    assert_string_equal(ident_format(hex(ipv6)).text, "2001:db8::1");
    assert_string_equal(ident_format(hex("03000000 614063")).text, "a@c");
    assert_string_equal(ident_format(hex("01000000 c00002")).text, "type 1:c00002");
}

#define NO_ESN "00000008 05000000"

TEST(an_answer_keeps_to_the_proposal_that_it_names)
{
    static const struct algorithms algorithms = {
        {CIPHER_AES_GCM_16}, {PRF_SHA256}, {GROUP_X25519}, .pfs = true};
    static const struct {
        const char *sa;
        enum proposal_use use;
        bool good;
    } cases[] = {
        {"00000028 01030403 01020304" GCM_256 "03000008 0400001f" NO_ESN, PROPOSAL_REKEY_CHILD,
         true},
        {"00000028 02030403 01020304" GCM_256 "03000008 0400001f" NO_ESN, PROPOSAL_REKEY_CHILD,
         false},
        {"00000020 01030402 01020304" GCM_256 NO_ESN, PROPOSAL_REKEY_CHILD, false},
        {"00000020 02030402 01020304" GCM_256 NO_ESN, PROPOSAL_REKEY_CHILD, true},
        {"00000028 01030403 01020304" GCM_256 "03000008 0400001f" NO_ESN, PROPOSAL_INITIAL_CHILD,
         false},
        {"00000028 01030403 01020304" GCM_256 "03000008 04000000" NO_ESN, PROPOSAL_INITIAL_CHILD,
         true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct payloads response = {.sa = hex(cases[i].sa), .group = GROUP_X25519};
        struct proposal chosen;
        assert_int_equal(
            proposal_check(&response, &algorithms, cases[i].use, GROUP_X25519, &chosen),
            cases[i].good);
    }
}

TEST(an_unknown_error_counts_and_hides_no_fatal_one)
{
    struct payloads read;
    assert_true(payloads_read(PAYLOAD_NOTIFY, hex("00000008 00000000"), &read));
    assert_int_not_equal(read.error, 0);
    assert_true(payloads_read(PAYLOAD_NOTIFY, hex("29000008 00002000 00000008 00000018"), &read));
    assert_int_equal(read.error, NOTIFY_AUTHENTICATION_FAILED);
}

TEST(an_empty_cookie_is_ignored)
{
    struct payloads read;
    assert_true(payloads_read(PAYLOAD_NOTIFY, hex("00000008 00004006"), &read));
    assert_null(read.cookie.next);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(x25519_of_rfc_8031_appendix_a),
        cmocka_unit_test(p256_of_rfc_5903_section_8_1),
        cmocka_unit_test(ed25519_of_rfc_8420_and_rfc_8032),
        cmocka_unit_test(prfs_of_rfc_4868_section_2_7_1),
        cmocka_unit_test(prf_plus_by_rfc_5869_appendix_a_1),
        cmocka_unit_test(the_ike_message_of_rfc_7634_appendix_b),
        cmocka_unit_test(fragments_come_in_any_order_and_a_greater_total_starts_again),
        cmocka_unit_test(a_proposal_is_taken_only_if_all_of_it_is_understood),
        cmocka_unit_test(selectors_lose_what_is_unknown_empty_or_repeated),
        cmocka_unit_test(identities_are_compared_by_value),
        cmocka_unit_test(addresses_are_identities_of_their_own_types),
        cmocka_unit_test(an_answer_keeps_to_the_proposal_that_it_names),
        cmocka_unit_test(an_unknown_error_counts_and_hides_no_fatal_one),
        cmocka_unit_test(an_empty_cookie_is_ignored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
