/* Packets from a tunnel, each after two bytes of size: probes, their answers, and pieces. */
#include "lib/base/buffer.h"
#include "services/mesh/dataplane/narrow.h"
#include "services/mesh/dataplane/pmtu.h"
#include "tests/fuzz/fuzz.h"

static struct reassembly reassembly;

static void add(struct buffer *seed, const uint8_t *packet, size_t size)
{
    buffer_add(seed, (uint8_t[]){(uint8_t)(size >> 8), (uint8_t)size}, 2);
    buffer_add(seed, packet, size);
}

void fuzz_seeds(void)
{
    uint8_t packet[TUNNEL_MTU];
    struct buffer seed = {0};
    struct narrow_pieces pieces;
    for (uint32_t round = 1; round < 6; round++)
        add(&seed, packet,
            narrow_write_probe(&(struct narrow_probe){round > 1, NARROW_PROBE_MIN, round}, packet));
    narrow_split(packet, narrow_write_probe(&(struct narrow_probe){false, 600, 1}, packet),
                 PMTU_MIN, 7, &pieces);
    for (size_t i = 0; i < pieces.count; i++)
        add(&seed, pieces.bytes[i], pieces.size);
    fuzz_seed(seed.data, seed.size);
    buffer_free(&seed);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct pmtu pmtu = {0};
    int64_t now = 0;
    memset(&reassembly, 0, sizeof reassembly);
    pmtu_start(&pmtu, AF_INET, now);
    for (struct cursor input = cursor_over(bytes, size); input.left > 2; now += 300) {
        size_t length = cursor_number(&input, 2);
        length = length < input.left ? length : input.left;
        const uint8_t *packet =
            (const void *)arena_copy(arena, cursor_take(&input, length), length);
        struct narrow_probe probe;
        struct ipview view;
        uint8_t out[TUNNEL_MTU];
        size_t asked = pmtu_tick(&pmtu, true, now);
        fuzz_assert(!asked || (asked >= PMTU_MIN && asked <= TUNNEL_MTU));
        if (narrow_read_probe(packet, length, &probe))
            pmtu_answered(&pmtu, probe.round, probe.size, now);
        fuzz_assert(pmtu.mtu >= PMTU_MIN && pmtu.mtu <= TUNNEL_MTU);
        if (!ipview_read(&view, packet, length) || !narrow_is_piece(packet))
            continue;
        size_t joined = narrow_join(&reassembly, 1, packet, length, now, out).size;
        fuzz_assert(!joined || (ipview_read(&view, out, joined) && view.size == joined));
    }
}
