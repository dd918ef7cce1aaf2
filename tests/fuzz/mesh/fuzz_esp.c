/* The first byte picks the cipher. The rest is taken as a datagram from anyone, and then as the
 * plaintext of one from a peer. */
#include "services/mesh/dataplane/flow.h"
#include "services/mesh/dataplane/sa_table.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/mesh/esp_packets.h"
#include "tests/unit/mesh/gso_packets.h"

static struct esp openers[ESP_PACKETS_ENGINES], sealers[ESP_PACKETS_ENGINES];
static struct tunnel_selectors selectors = {
    {{{AF_INET, {10}}, {AF_INET, {11}}, IPPROTO_UDP, 1000, 2000},
     {{AF_INET6, {0xfd}}, {AF_INET6, {0xfe}}, 0, 1000, 2000}},
    2};

void fuzz_seeds(void)
{
    for (enum esp_packets_engine engine = 0; engine < ESP_PACKETS_ENGINES; engine++) {
        esp_packets_init(&openers[engine], engine, 256, (uint8_t[TUNNEL_KEY_SIZE]){1});
        esp_packets_init(&sealers[engine], engine, 256, (uint8_t[TUNNEL_KEY_SIZE]){1});
        uint8_t seed[128] = {engine};
        bool ipv6 = engine % 2;
        size_t size =
            1 + gso_packets_make(seed + 1, (struct gso_packets_shape){ipv6, true, .size = 4});
        memcpy(seed + size, (uint8_t[]){1, 2, 2, ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP}, 4);
        fuzz_seed(seed, size + 4);
    }
    fuzz_seed_hex("00 ff");
    fuzz_seed_hex("00 00000000");
    fuzz_seed_hex("00 0000003b");
}

static void accept_each_number_once(const uint8_t *bytes, size_t size)
{
    struct replay replay = {0};
    for (size_t at = 0; at + 4 <= size; at += 4) {
        uint32_t sequence = be_get32(bytes + at);
        bool ahead = sequence > replay.highest;
        fuzz_assert(replay_accept(&replay, sequence) || !ahead);
        fuzz_assert(!replay_is_new(&replay, sequence));
        fuzz_assert(!replay_is_new(&replay, be_get32(bytes)));
    }
}

static void send_again(enum esp_packets_engine engine, const uint8_t *packet, size_t size,
                       struct arena *arena)
{
    size_t sealed = esp_sealed_size(size), again;
    uint8_t *copy = memcpy(arena_alloc(arena, size + ESP_TRAILER_MAX), packet, size);
    uint8_t *datagram = arena_alloc(arena, sealed), *opened = arena_alloc(arena, sealed);
    esp_seal(&sealers[engine], 0, 1, 1, copy, size, datagram);
    fuzz_assert(esp_open(&openers[engine], 0, datagram, sealed, opened, &again) == ESP_OPENED);
    fuzz_assert(again == size && memcmp(opened, packet, size) == 0);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    if (!size--)
        return;
    enum esp_packets_engine engine = *bytes++ % ESP_PACKETS_ENGINES;
    struct esp *esp = &openers[engine];
    size_t room = ESP_HEADER_SIZE + size + ESP_TAG_SIZE, packet_size;
    uint8_t *opened = arena_alloc(arena, room), *datagram = arena_alloc(arena, room);
    if (esp_classify(bytes, size).kind == ESP_PACKET)
        fuzz_assert(esp_open(esp, 0, bytes, size, opened, &packet_size) == ESP_FORGED);
    accept_each_number_once(bytes, size);

    memset(datagram, 1, ESP_HEADER_SIZE);
    if (esp_classify(datagram, esp_packets_seal(esp, bytes, size, datagram)).kind != ESP_PACKET)
        return;
    enum esp_result result = esp_open(esp, 0, datagram, room, opened, &packet_size);
    fuzz_assert(result != ESP_FORGED);
    if (result != ESP_OPENED)
        return;
    fuzz_assert(packet_size + 2 <= size);
    uint8_t *packet = memcpy(arena_alloc(arena, packet_size), opened, packet_size);
    flow_hash(packet, packet_size, 1);
    flow_is_selected(packet, packet_size, &selectors, &selectors);
    send_again(engine, packet, packet_size, arena);
}
