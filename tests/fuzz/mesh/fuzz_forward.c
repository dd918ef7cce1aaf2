/* An input is a byte of settings and then packets, each after a byte for its port and two for its
 * size. Whatever comes out has to keep the promises of forward.h. */
#include <stdlib.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "services/mesh/forward/forward.h"
#include "services/mesh/forward/fragment.h"
#include "services/mesh/forward/icmp.h"
#include "services/mesh/forward/ipedit.h"
#include "services/mesh/forward/srh.h"
#include "services/mesh/forward/table.h"
#include "tests/fuzz/fuzz.h"

enum {
    RELAY = 1,
    EXIT = 2,
    SETTINGS = 4
};
static const unsigned ports[] = {0, 1, FORWARD_HOST, FORWARD_SERVICE};
static struct forward_table *tables[SETTINGS];

static struct address ip(const char *text)
{
    struct address address;
    fuzz_assert(address_parse(text, &address));
    return address;
}

static struct subnet net(const char *text)
{
    struct subnet subnet;
    fuzz_assert(address_parse_subnet(text, &subnet));
    return subnet;
}

static struct forward_policy policy(const char *to, const char *first, const char *last,
                                    size_t count)
{
    struct forward_policy out = {.to = net(to), .segment_count = count};
    out.from.address.family = out.to.address.family;
    for (size_t i = 0; i < count; i++)
        out.segments[i] = ip(i + 1 < count ? first : last);
    return out;
}

static void make_tables(void)
{
    const struct forward_route routes[] = {
        {net("fdf4:b::/64"), .port = 0},
        {net("fdf4:c::/64"), .port = 1},
        {net("::/0"), net("fdf4::/16"), .port = 1, .for_others = true},
        {net("10.0.0.11"), .port = 0},
        {net("10.0.0.12"), .port = 1},
        {net("192.0.2.0/24"), .port = FORWARD_HOST}};
    const struct forward_policy policies[] = {
        policy("2001:db8:7::/48", "fdf4:b::e", "fdf4:c::d46", FORWARD_SEGMENTS_MAX),
        policy("2001:db8:8::/48", "fdf4:b::e", "2001:db8:e::d", 8),
        policy("198.51.100.0/24", "fdf4:b::e", "fdf4:c::d46", 2),
        policy("203.0.113.0/24", "fdf4:b::e", "2001:db8:e::d", 8)};
    for (unsigned i = 0; i < SETTINGS; i++) {
        struct forward_plan plan = {ip("fdf4:a::"),
                                    ip("10.0.0.10"),
                                    {ip("198.18.0.0"), 15},
                                    i & RELAY,
                                    i & EXIT,
                                    .routes = routes,
                                    .route_count = COUNT_OF(routes),
                                    .policies = policies,
                                    .policy_count = COUNT_OF(policies)};
        tables[i] = forward_table_new(&plan);
    }
}

static void add_packet(struct buffer *input, uint8_t port, const uint8_t *packet, size_t size)
{
    buffer_add(input, (uint8_t[]){port, (uint8_t)(size >> 8), (uint8_t)size}, 3);
    buffer_add(input, packet, size);
}

/* The packet as it is, an error about it, and the same two once it is steered, also in pieces. */
static void seed_forms(uint8_t port, struct forward_packet packet, const char *last)
{
    struct buffer input = {0};
    struct ipview view;
    uint8_t other[TUNNEL_MTU];
    struct address near = ip("fdf4:b::2"), self = ip("fdf4:a::2");
    struct forward_policy path = policy("::/0", "fdf4:a::e", last, 2);
    buffer_add(&input, &(uint8_t){RELAY | EXIT}, 1);
    add_packet(&input, port, packet.data, packet.size);
    fuzz_assert(ipview_read(&view, packet.data, packet.size));
    srh_wrap(&packet, &view, port ? &self : &near, &path);
    add_packet(&input, 0, packet.data, packet.size);
    struct icmp_message error = {ICMP_KIND_TOO_BIG, 1300, cursor_over(packet.data, packet.size)};
    add_packet(&input, 0, other, icmp_write(other, &near, &self, 64, &error));
    fuzz_assert(ipview_read(&view, packet.data, packet.size));
    size_t mtu = packet.size > 1000 ? 1000 : 112;
    for (size_t offset = 0, size; (size = fragment_wrapped(&view, mtu, 1, &offset, other));)
        add_packet(&input, 0, other, size);
    fuzz_seed(input.data, input.size);
    buffer_free(&input);
}

void fuzz_seeds(void)
{
    static const struct {
        uint8_t port;
        const char *from, *to;
    } flows[] = {{2, "fdf4:a::1", "2001:db8:7::1"}, {2, "fdf4:a::1", "2001:db8:8::1"},
                 {2, "10.0.0.10", "198.51.100.1"},  {2, "10.0.0.10", "203.0.113.1"},
                 {0, "fdf4:b::1", "fdf4:a::1"},     {0, "fdf4:b::1", "fdf4:c::1"},
                 {0, "10.0.0.11", "10.0.0.12"},     {0, "10.0.0.11", "192.0.2.1"},
                 {3, "fdf4:a::2", "fdf4:b::2"},     {0, "fdf4:b::2", "fdf4:a::2"}};
    static const uint8_t syn[] = {[12] = 6 << 4, [13] = 2, [20] = 2, 4, 0x23, 0};
    static const uint8_t options[8] = {IPPROTO_NONE, 0, 0, 1, 0, 0x9e, 1};
    make_tables();
    for (size_t i = 0; i < COUNT_OF(flows); i++) {
        struct address from = ip(flows[i].from), to = ip(flows[i].to);
        uint8_t room[FORWARD_HEADROOM + TUNNEL_MTU] = {0}, *at = room + FORWARD_HEADROOM;
        size_t size = ipedit_header(at, &from, &to, IPPROTO_TCP, 64, sizeof syn);
        memcpy(at + size, syn, sizeof syn);
        seed_forms(flows[i].port, (struct forward_packet){at, size + sizeof syn}, "fdf4:a::d46");
        size = ipedit_header(at, &from, &to, IPPROTO_UDP, 64, 1360) + 1360;
        seed_forms(flows[i].port, (struct forward_packet){at, size}, "fdf4:a::d46");
        size = ipedit_header(at, &from, &to, IPPROTO_DSTOPTS, 64, sizeof options);
        memcpy(at + size, options, sizeof options);
        seed_forms(flows[i].port, (struct forward_packet){at, size + sizeof options},
                   "fdf4:a::d46");
        size = icmp_write_probe(at, &from, &to, 1, 1);
        seed_forms(flows[i].port, (struct forward_packet){at, size}, "fdf4:c::d46");
    }
}

struct run {
    const struct forward_table *table;
    unsigned from;
};

static bool is_our_error(const struct forward_table *table, const struct ipview *view)
{
    return icmp_read(view).kind >= ICMP_KIND_NO_ROUTE && icmp_checksum_holds(view) &&
           table_owns(table, view->from, view->ipv6);
}

static void check(void *context, struct forward_verdict verdict,
                  const struct forward_packet *packet)
{
    const struct run *run = context;
    const struct forward_table *table = run->table;
    struct ipview view;
    if (verdict.port == FORWARD_DROP) {
        fuzz_assert(verdict.drop < FORWARD_DROPS);
        return;
    }
    fuzz_assert(ipview_read(&view, packet->data, packet->size) && view.size == packet->size);
    if (verdict.port == FORWARD_SERVICE)
        return;
    fuzz_assert(ipview_scope(view.to, view.ipv6) == IPVIEW_GLOBAL);
    if (verdict.port == FORWARD_HOST) {
        struct address to = bits_address(view.to, view.ipv6);
        bool ours = table_owns(table, view.to, view.ipv6) ||
                    address_in_subnet(&to, &(struct subnet){{AF_INET, {192, 0, 2}}, 24});
        if (run->from < TUNNELS_MAX) {
            fuzz_assert(ours || table->exit);
            fuzz_assert(!table_owns(table, view.from, view.ipv6) || is_our_error(table, &view));
        }
        return;
    }
    fuzz_assert(verdict.port <= 1 && packet->size <= TUNNEL_MTU);
    if (run->from < TUNNELS_MAX)
        fuzz_assert(table->relay || is_our_error(table, &view));
    if (run->from == FORWARD_HOST &&
        !(view.ipv6 && table_is_ours(table, view.from, OVERLAY_PROBE))) {
        fuzz_assert(!table_policy(table, view.from, view.to, view.ipv6));
        fuzz_assert(!view.ipv6 || !table_is_sid(table, view.to));
    }
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct cursor input = cursor_over(bytes, size);
    struct run run = {.table = tables[cursor_number(&input, 1) % SETTINGS]};
    struct forward_memory *memory = NULL;
    for (int64_t now_ms = 0; input.left > 3; now_ms += 100) {
        run.from = ports[cursor_number(&input, 1) % COUNT_OF(ports)];
        size_t length = cursor_number(&input, 2);
        length = length < input.left ? length : input.left;
        const uint8_t *original = cursor_take(&input, length);
        uint8_t *room = arena_alloc(arena, FORWARD_HEADROOM + length);
        struct forward_packet packet = {memcpy(room + FORWARD_HEADROOM, original, length), length};
        struct forward_verdict verdict = forward_step(run.table, run.from, &packet);
        if (verdict.untouched || verdict.port == FORWARD_SLOW)
            fuzz_assert(packet.size == length && memcmp(packet.data, original, length) == 0);
        if (verdict.port != FORWARD_SLOW) {
            check(&run, verdict, &packet);
            continue;
        }
        if (!memory)
            memory = forward_memory_new();
        forward_slow(memory, run.table, run.from, &packet, now_ms, check, &run);
    }
    forward_memory_free(memory);
}
