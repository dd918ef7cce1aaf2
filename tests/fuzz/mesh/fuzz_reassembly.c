/* An input is a list of fragments: a byte each for the source and the wait before it, then the id,
 * the offset field and the size. Each byte of a fragment follows from its packet and its place, so
 * a packet with a hole in it, or with a piece of another, is seen. */
#include <string.h>

#include "services/mesh/forward/fragment.h"
#include "services/mesh/forward/ipedit.h"
#include "tests/fuzz/fuzz.h"

#define PIECE_MAX 1500
#define PERIOD 255

static uint8_t pattern[PERIOD + PIECE_MAX];
static struct reassembly reassembly;

void fuzz_seeds(void)
{
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)(1 + i % PERIOD);
    fuzz_seed_hex("01 00 0001 0001 0320  01 00 0001 0320 0258");
    fuzz_seed_hex("01 00 0001 0010 0003  01 00 0001 0009 0008  01 ff 0001 0001 0008");
    fuzz_seed_hex("01 00 0000 0001 0008  01 01 0040 0001 0008  01 01 0080 0001 0008"
                  "01 01 00c0 0001 0008  01 01 0100 0001 0008  01 01 0100 0008 0001");
}

static const uint8_t *bytes_of(uint8_t source, uint32_t id, size_t at)
{
    return pattern + (source * 31 + id * 7 + at) % PERIOD;
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    memset(&reassembly, 0, sizeof reassembly);
    struct cursor input = cursor_over(bytes, size);
    for (int64_t now_ms = 0; input.left >= 8;) {
        uint8_t source = (uint8_t)cursor_number(&input, 1);
        now_ms += 10 * (int64_t)cursor_number(&input, 1);
        uint32_t id = cursor_number(&input, 2), field = cursor_number(&input, 2);
        size_t length = cursor_number(&input, 2) % PIECE_MAX;
        struct address from = {AF_INET6, {0xfd, [15] = source}};
        uint8_t *packet = arena_alloc(arena, 48 + length), out[TUNNEL_MTU];
        ipedit_header(packet, &from, &from, IPPROTO_FRAGMENT, 64, 8 + length);
        packet[40] = IPPROTO_IPV6;
        be_put16(packet + 42, field);
        be_put32(packet + 44, id);
        memcpy(packet + 48, bytes_of(source, id, field & 0xfff8), length);
        struct ipview view;
        fuzz_assert(ipview_read(&view, packet, 48 + length));
        struct reassembly_result result = fragment_reassemble(&reassembly, &view, now_ms, out);
        fuzz_assert(result.size <= TUNNEL_MTU && result.dropped <= 2);
        fuzz_assert(memcmp(out, bytes_of(source, id, 0), result.size) == 0);
    }
}
