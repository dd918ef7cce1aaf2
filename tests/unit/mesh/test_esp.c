#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/thread.h"
#include "services/mesh/dataplane/flow.h"
#include "services/mesh/dataplane/sa_table.h"
#include "tests/unit/mesh/esp_packets.h"
#include "tests/unit/mesh/gso_packets.h"
#include "tests/unit/unit.h"

static const uint8_t some_key[TUNNEL_KEY_SIZE] = {1, 2, 3, [35] = 4};
static uint8_t packet[2048], datagram[2048], opened[2048];

static const struct vector {
    enum tunnel_cipher cipher;
    const char *key, *packet, *datagram;
} vectors[] = {
    /* RFC 7634, appendix A. */
    {TUNNEL_CHACHA20_POLY1305,
     "808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3",
     "45000054a6f200004001e778c6336405c000020508005b7a3a080000553bec1000073627"
     "08090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b"
     "2c2d2e2f3031323334353637",
     "01020304000000051011121314151617"
     "24039428b97f417e3c13753a4f05087b67c352e6a7fab1b982d466ef407ae5c6"
     "14ee8099d52844eb61aa95dfab4c02f72aa71e7c4c4f64c9befe2facc638e8f3"
     "cbec163fac469b502773f6fb94e664da9165b82829f641e0"
     "76aaa8266b7fb0f7b11b369907e1ad43"},
    /* RFC 4106 has none. This is from draft-mcgrew-gcm-test-01, section 4. */
    {TUNNEL_AES_256_GCM, "abbccddef00112233445566778899aababbccddef00112233445566778899aab11223344",
     "4500003069a6400080062690c0a801029389155e0a9e008b2dc57ee0000000007002400020bf0000"
     "020405b401010402",
     "4a2cbfe3000000020102030405060708"
     "ff425c9b724599df7a3bcd510194e00d6a78107f1b0b1cbf06efae9d65a5d763"
     "748a637985771d347f0545659f14e99def842d8e"
     "b335f4eecfdbf831824b4c4915956c96"},
};

static size_t unhex(uint8_t *out, const char *hex)
{
    assert_true(text_unhex(out, strlen(hex) / 2, hex));
    return strlen(hex) / 2;
}

/* The draft's packet names ICMP as its next header where tunnel mode has IPv4. So that one byte of
 * ciphertext differs, and the tag with it; opening still proves the tag, and refuses the packet. */
TEST(the_published_vectors_hold)
{
    for (enum esp_packets_engine engine = 0; engine < ESP_PACKETS_ENGINES; engine++) {
        bool draft = engine != ESP_PACKETS_CHACHA;
        const struct vector *vector = &vectors[draft];
        uint8_t key[TUNNEL_KEY_SIZE], made[256];
        unhex(key, vector->key);
        size_t size = unhex(packet, vector->packet), sealed = unhex(datagram, vector->datagram);
        struct esp_header header = esp_classify(datagram, sealed);
        struct esp out, in;
        esp_packets_init(&out, engine, header.spi, key);
        esp_packets_init(&in, engine, header.spi, key);
        assert_int_equal(out.cipher, vector->cipher);
        assert_int_equal(esp_sealed_size(size), sealed);
        esp_seal(&out, 0, header.sequence, be_get64(datagram + 8), packet, size, made);
        assert_memory_equal(made, datagram, draft ? sealed - ESP_TAG_SIZE - 1 : sealed);
        assert_int_equal(esp_open(&in, 0, datagram, sealed, opened, &(size_t){0}),
                         draft ? ESP_MALFORMED : ESP_OPENED);
        assert_memory_equal(opened, packet, size);
        esp_wipe(&out);
        esp_wipe(&in);
    }
}

TEST(every_engine_agrees_with_plain_openssl_at_every_size)
{
    for (enum esp_packets_engine engine = 0; engine < ESP_PACKETS_ENGINES; engine++) {
        struct esp out, in;
        esp_packets_init(&out, engine, 256, some_key);
        esp_packets_init(&in, engine, 256, some_key);
        for (size_t payload = 0; payload < TUNNEL_MTU - 28; payload++) {
            size_t size = gso_packets_make(
                packet, (struct gso_packets_shape){.ipv6 = payload / 4 % 2, true, .size = payload});
            size_t sealed = esp_sealed_size(size), got;
            unsigned thread = payload % ESP_THREADS_MAX;
            esp_seal(&out, thread, (uint32_t)payload, payload, packet, size, datagram);
            memcpy(opened, datagram, ESP_HEADER_SIZE);
            esp_packets_seal(&out, packet, sealed - ESP_HEADER_SIZE - ESP_TAG_SIZE, opened);
            assert_memory_equal(datagram, opened, sealed);
            assert_int_equal(esp_classify(datagram, sealed).kind, ESP_PACKET);
            assert_int_equal(esp_open(&in, thread, datagram, sealed, opened, &got), ESP_OPENED);
            assert_int_equal(got, size);
            assert_memory_equal(opened, packet, size);
        }
        esp_wipe(&out);
        esp_wipe(&in);
    }
}

TEST(any_changed_bit_or_lost_word_is_a_forgery)
{
    for (enum esp_packets_engine engine = 0; engine < ESP_PACKETS_ENGINES; engine++) {
        struct esp out, in;
        esp_packets_init(&out, engine, 256, some_key);
        esp_packets_init(&in, engine, 256, some_key);
        size_t size = gso_packets_make(packet, (struct gso_packets_shape){.size = 9});
        size_t sealed = esp_sealed_size(size);
        esp_seal(&out, 0, 1, 1, packet, size, datagram);
        for (size_t bit = 0; bit < sealed * 8; bit++) {
            datagram[bit / 8] ^= 1 << bit % 8;
            assert_int_equal(esp_open(&in, 0, datagram, sealed, opened, &size), ESP_FORGED);
            datagram[bit / 8] ^= 1 << bit % 8;
        }
        for (size_t cut = ESP_SIZE_MIN; cut <= sealed; cut += 4)
            assert_int_equal(esp_open(&in, 0, datagram, cut, opened, &size),
                             cut < sealed ? ESP_FORGED : ESP_OPENED);
        esp_wipe(&out);
        esp_wipe(&in);
    }
}

TEST(the_trailer_is_checked)
{
    static const struct {
        const char *after_packet;
        enum esp_result result;
    } cases[] = {
        {"01020204", ESP_OPENED},
        {"0102030405060604", ESP_OPENED},         /* more padding than needed */
        {"ffffffffffffffff01020204", ESP_OPENED}, /* padding for traffic flow confidentiality */
        {"ffffff3b", ESP_DUMMY},
        {"00000204", ESP_MALFORMED},
        {"01030204", ESP_MALFORMED},
        {"0102ff04", ESP_MALFORMED},
        {"01020229", ESP_MALFORMED}, /* says IPv6 */
        {"01020206", ESP_MALFORMED}, /* transport mode */
    };
    struct esp in;
    esp_init(&in, 256, TUNNEL_AES_256_GCM, some_key);
    size_t size = gso_packets_make(packet, (struct gso_packets_shape){.size = 8}), got;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t text = size + unhex(packet + size, cases[i].after_packet);
        size_t sealed = esp_packets_seal(&in, packet, text, datagram);
        assert_int_equal(esp_open(&in, 0, datagram, sealed, opened, &got), cases[i].result);
        assert_true(cases[i].result != ESP_OPENED || got == size);
    }
    size_t cut_short = size - 4 + unhex(packet + size - 4, "01020204");
    size_t sealed = esp_packets_seal(&in, packet, cut_short, datagram);
    assert_int_equal(esp_open(&in, 0, datagram, sealed, opened, &got), ESP_MALFORMED);
    esp_wipe(&in);
}

TEST(datagrams_are_told_apart)
{
    memset(datagram, 0xff, sizeof datagram);
    for (size_t size = 0; size < 100; size++) {
        enum esp_kind kind = size >= ESP_SIZE_MIN && size % 4 == 0 ? ESP_PACKET : ESP_TRUNCATED;
        assert_int_equal(esp_classify(datagram, size).kind, size == 1 ? ESP_KEEPALIVE : kind);
    }
    memset(datagram, 0, 4);
    for (size_t size = 0; size < 100; size++)
        assert_int_equal(esp_classify(datagram, size).kind, size < 4 ? ESP_TRUNCATED : ESP_IKE);
}

TEST(the_window_agrees_with_a_list_of_all_that_was_seen)
{
    static bool seen[1 << 22];
    static const uint32_t leaps[] = {2, 2, 70, 70, REPLAY_WINDOW + 9, 3 * REPLAY_WINDOW};
    struct replay replay = {0};
    uint64_t seed = 1;
    for (uint32_t highest = 0; highest < COUNT_OF(seen) - 3 * REPLAY_WINDOW;) {
        uint32_t back = unit_random(&seed, REPLAY_WINDOW + 100);
        uint32_t leap = unit_random(&seed, leaps[unit_random(&seed, COUNT_OF(leaps))]);
        uint32_t sequence =
            unit_random(&seed, 400) && back <= highest ? highest - back : highest + leap;
        bool fresh = sequence && !seen[sequence] && sequence + REPLAY_WINDOW > highest;
        assert_int_equal(replay_is_new(&replay, sequence), fresh);
        assert_int_equal(replay_accept(&replay, sequence), fresh);
        seen[sequence] = true;
        highest = sequence > highest ? sequence : highest;
    }
    assert_true(replay_accept(&replay, UINT32_MAX));
    assert_true(replay_accept(&replay, UINT32_MAX - REPLAY_WINDOW + 1));
    assert_false(replay_accept(&replay, UINT32_MAX - REPLAY_WINDOW));
    assert_false(replay_accept(&replay, UINT32_MAX));
    assert_false(replay_accept(&replay, 1));
}

#define CLAIMED 300000
static atomic_uchar claims[CLAIMED + 1];

static void *claim_to_the_end(void *child)
{
    for (uint32_t first; (first = sa_table_claim_sequence(child, 3));)
        for (uint32_t i = 0; i < 3; i++)
            claims[first + i - (UINT32_MAX - CLAIMED)]++;
    return NULL;
}

TEST(no_sequence_number_is_given_twice_or_wraps)
{
    struct sa_table sa_table = {0};
    sa_table_add(&sa_table, 0, &(struct tunnel_child){.spi_in = 256});
    struct sa_table_entry *child = sa_table_find(&sa_table, 256);
    assert_int_equal(sa_table_claim_sequence(child, 1), 1);
    child->sequence = UINT32_MAX - CLAIMED;
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_true(
            thread_start(&threads[i], "claim", claim_to_the_end, child, &(struct error){0}));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i <= CLAIMED; i++)
        assert_int_equal(claims[i], i > 0);
    assert_int_equal(sa_table_claim_sequence(child, 1), 0);
    assert_true(sa_table_highest_sequence(child) >= UINT32_MAX);
    sa_table_clear(&sa_table);
}

TEST(children_that_share_a_bucket_are_found_and_removed)
{
    struct sa_table sa_table = {0};
    for (unsigned i = 1; i <= 3; i++)
        sa_table_add(&sa_table, i, &(struct tunnel_child){.spi_in = i * SA_TABLE_BUCKETS});
    sa_table_remove(&sa_table, sa_table_find(&sa_table, 2 * SA_TABLE_BUCKETS));
    assert_int_equal(sa_table_find(&sa_table, SA_TABLE_BUCKETS)->tunnel, 1);
    assert_null(sa_table_find(&sa_table, 2 * SA_TABLE_BUCKETS));
    assert_int_equal(sa_table_find(&sa_table, 3 * SA_TABLE_BUCKETS)->tunnel, 3);
    sa_table_clear(&sa_table);
}

TEST(selectors_bound_addresses_protocols_and_ports)
{
    static const struct {
        const char *first, *last;
        uint8_t protocol;
        uint16_t first_port, last_port;
        bool source, destination, later_fragment; /* what it covers of 10.0.0.1:1000 to .2:2000 */
    } cases[] = {
        {"10.0.0.0", "10.0.0.255", 0, 0, 65535, true, true, true},
        {"10.0.0.1", "10.0.0.1", 0, 0, 65535, true, false, true},
        {"10.0.0.2", "11.0.0.0", 0, 0, 65535, false, true, false},
        {"::", "ffff::", 0, 0, 65535, false, false, false},
        {"10.0.0.0", "10.0.0.255", IPPROTO_TCP, 0, 65535, false, false, false},
        {"10.0.0.0", "10.0.0.255", IPPROTO_UDP, 1000, 1999, true, false, false},
        {"10.0.0.0", "10.0.0.255", IPPROTO_UDP, 1001, 2000, false, true, false},
        {"10.0.0.0", "10.0.0.255", IPPROTO_UDP, 65535, 0, false, false, true},
    };
    struct tunnel_selectors all = {.count = 1}, some = {.count = 1};
    all.items[0] = (struct tunnel_selector){
        {AF_INET, {0}}, {AF_INET, {255, 255, 255, 255}}, .last_port = 65535};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        some.items[0] = (struct tunnel_selector){
            .protocol = cases[i].protocol, cases[i].first_port, cases[i].last_port};
        assert_true(address_parse(cases[i].first, &some.items[0].first));
        assert_true(address_parse(cases[i].last, &some.items[0].last));
        size_t size = gso_packets_make(packet, (struct gso_packets_shape){.udp = true});
        assert_int_equal(flow_is_selected(packet, size, &some, &all), cases[i].source);
        assert_int_equal(flow_is_selected(packet, size, &all, &some), cases[i].destination);
        packet[7] = 1;
        assert_int_equal(flow_is_selected(packet, size, &some, &all), cases[i].later_fragment);
    }
}

TEST(a_flow_is_its_addresses_and_ports)
{
    for (int ipv6 = 0; ipv6 <= 1; ipv6++) {
        size_t size = gso_packets_make(packet, (struct gso_packets_shape){.ipv6 = ipv6});
        uint32_t hash = flow_hash(packet, size, 7);
        size = gso_packets_make(packet,
                                (struct gso_packets_shape){ipv6, false, 5, 100, 9, GSO_TCP_PSH});
        assert_int_equal(flow_hash(packet, size, 7), hash);
        assert_int_not_equal(flow_hash(packet, size, 8), hash);
        for (size_t at = ipv6 ? 8 : 12; at < gso_packets_transport(packet) + 4; at++) {
            packet[at] ^= 1;
            assert_int_not_equal(flow_hash(packet, size, 7), hash);
            packet[at] ^= 1;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_published_vectors_hold),
        cmocka_unit_test(every_engine_agrees_with_plain_openssl_at_every_size),
        cmocka_unit_test(any_changed_bit_or_lost_word_is_a_forgery),
        cmocka_unit_test(the_trailer_is_checked),
        cmocka_unit_test(datagrams_are_told_apart),
        cmocka_unit_test(the_window_agrees_with_a_list_of_all_that_was_seen),
        cmocka_unit_test(no_sequence_number_is_given_twice_or_wraps),
        cmocka_unit_test(children_that_share_a_bucket_are_found_and_removed),
        cmocka_unit_test(selectors_bound_addresses_protocols_and_ports),
        cmocka_unit_test(a_flow_is_its_addresses_and_ports),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
