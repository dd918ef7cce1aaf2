/* A Babel node with two neighbours. An input is a series of steps: a byte that says what happens
 * and on which tunnel, a length, and that many bytes. Most steps get their headers and checksum
 * here, so that the TLVs are reached. */
#include "services/mesh/babel/babel.h"
#include "services/mesh/babel/tuning.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/mesh/babel_packets.h"

enum step {
    BODY,
    RAW,
    RESEALED,
    WAIT,
    LINK_UP,
    LINK_DOWN,
    ORIGINATE,
    CARRY,
    STEPS
};

#define TUNNELS 2
#define STEPS_MAX 200
/* On both tunnels a Hello, an IHU and a round trip; then 100 ms pass. */
#define LIVE "00 20 " GREETING "01 20 " GREETING "06 01 02 "
#define GREETING "040c 0000 0001 0064 0304 00000010 0510 0000 0060 0190 0308 3b9aca00 00000010 "
#define ID "060a 0000 0000000000000007 "

void fuzz_seeds(void)
{
    fuzz_seed_hex(LIVE "00 2b " ID "0810 0280 3000 0190 0005 0060 20010db80001"
                       "080b 0200 3005 0190 0005 0060 02 06 01 02"
                       "01 16 0a14 0230 0006 4000 0000000000000007 20010db80001 06 01 ff");
    fuzz_seed_hex(LIVE "00 24 " ID "0706 0100 c0000201 080e 0100 0000 0190 0005 0060 8002 080a"
                       "06 01 02 00 0c 080a 0000 0000 0190 0005 ffff 06 01 40");
    fuzz_seed_hex(LIVE "0c 01 03 00 14 0206 0000 1234 0064 0302 8001 0902 0000 0302 0000"
                       "00 11 0a0f 0108 0006 4000 fdf5010203040506 0a 06 01 20 08 00 0b 00");
    uint8_t whole[2 + TLV_HEADERS_SIZE + 4] = {RAW * TUNNELS, sizeof whole - 2};
    memcpy(whole + 2, wire_around((const uint8_t[]){TLV_ACK, 2, 0, 0}, 4).bytes, sizeof whole - 2);
    fuzz_seed(whole, sizeof whole);
}

static void on_send(void *context, unsigned tunnel, const uint8_t *packet, size_t size)
{
    (void)context;
    struct tlv_reader reader;
    struct tlv tlv;
    fuzz_assert(tunnel < TUNNELS && size <= TUNNEL_MTU && wire_overhear(&reader, packet, size));
    while (tlv_read(&reader, &tlv))
        fuzz_assert(tlv.type != TLV_ACK || packet[24] != 0xff);
    fuzz_assert(!reader.body.failed);
}

static void on_change(void *context)
{
    (void)context;
}

static void check_route(void *context, const struct babel_route *route)
{
    (void)context;
    const struct subnet *to = &route->prefix.to, own = {WIRE_NODE, 64};
    fuzz_assert(to->prefix <= 8 * address_size(&to->address));
    fuzz_assert(route->prefix.from.address.family == to->address.family);
    fuzz_assert(!address_subnet_within(to, &own));
    fuzz_assert(route->tunnel < TUNNELS && !(route->selected && route->held));
}

static void receive(struct babel *babel, enum step step, unsigned tunnel, struct cursor data,
                    int64_t now, struct arena *arena)
{
    struct wire_packet packet = wire_around(data.next, data.left);
    if (step != BODY)
        memcpy(packet.bytes, data.next, packet.size = data.left);
    if (step == RESEALED && packet.size >= TLV_HEADERS_SIZE)
        wire_seal(&packet);
    babel_receive(babel, tunnel, (const uint8_t *)arena_copy(arena, packet.bytes, packet.size),
                  packet.size, now, now);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    const struct babel_origin subnet = {.prefix.to = {{AF_INET, {10}}, 8}};
    int64_t now = 1000 * SECONDS;
    struct babel *babel =
        babel_new(&WIRE_NODE, 1, &(struct babel_hooks){on_send, on_change, NULL}, now);
    for (unsigned tunnel = 0; tunnel < TUNNELS; tunnel++)
        babel_link_up(babel, tunnel, now);
    struct cursor in = cursor_over(bytes, size);
    for (int steps = 0; steps < STEPS_MAX; steps++) {
        unsigned head = cursor_number(&in, 1), length = cursor_number(&in, 1);
        unsigned tunnel = head % TUNNELS, step = head / TUNNELS % STEPS;
        struct cursor data = cursor_over(cursor_take(&in, length), length);
        if (in.failed)
            break;
        int64_t amount = length ? data.next[0] : 0;
        if (step <= RESEALED)
            receive(babel, step, tunnel, data, now, arena);
        else if (step == WAIT)
            now += amount * amount * amount * 10 + amount * 50 * MS;
        else if (step == LINK_UP)
            babel_link_up(babel, tunnel, now);
        else if (step == LINK_DOWN)
            babel_link_down(babel, tunnel, now);
        else if (step == ORIGINATE)
            babel_originate(babel, &subnet, amount & 1, amount & 2, now);
        else
            babel_link_traffic(babel, tunnel, (uint64_t)amount << 24, now);
        fuzz_assert(babel_tick(babel, now) > now);
        babel_each_route(babel, check_route, NULL);
    }
    babel_free(babel);
}
