/* Packets built by hand, and one node to put them through. Node N has the prefix fdf4:N::/64 and is
 * behind tunnel N; this node is fdf4:a::/64 and 10.0.0.10. */
#pragma once

#include <netinet/in.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/forward/forward.h"
#include "tests/unit/unit.h"

#define ROOM 2048
#define OUTPUTS_MAX 8

enum {
    B = 0xb,
    C = 0xc,
    D = 0xd
};

struct bytes {
    uint8_t at[ROOM];
    size_t size;
};

static inline struct address ip(const char *text)
{
    struct address address;
    assert_true(address_parse(text, &address));
    return address;
}

static inline struct subnet net(const char *text)
{
    struct subnet subnet;
    assert_true(address_parse_subnet(text, &subnet));
    return subnet;
}

static inline unsigned get16(const uint8_t *at)
{
    return (unsigned)at[0] << 8 | at[1];
}

static inline void put16(uint8_t *at, size_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

/* RFC 1071 the plain way, so that the tests do not lean on the code that they check. */
static inline unsigned sum16(size_t sum, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        sum += i % 2 ? bytes[i] : bytes[i] << 8;
    while (sum > 0xffff)
        sum = (sum & 0xffff) + (sum >> 16);
    return (unsigned)sum;
}

static inline bool is_ipv6(const struct bytes *packet)
{
    return packet->at[0] >> 4 == 6;
}

static inline size_t header_size(const struct bytes *packet)
{
    return is_ipv6(packet) ? 40 : (packet->at[0] & 15u) * 4;
}

static inline unsigned transport_sum(const struct bytes *packet)
{
    size_t at = header_size(packet), size = packet->size - at;
    unsigned protocol = packet->at[is_ipv6(packet) ? 6 : 9];
    unsigned pseudo = is_ipv6(packet) ? sum16(size + protocol, packet->at + 8, 32)
                                      : sum16(size + protocol, packet->at + 12, 8);
    return sum16(protocol == IPPROTO_ICMP ? 0 : pseudo, packet->at + at, size);
}

static inline void seal_header(struct bytes *packet)
{
    put16(packet->at + 10, 0);
    put16(packet->at + 10, ~sum16(0, packet->at, header_size(packet)));
}

static inline void set_hop_limit(struct bytes *packet, uint8_t hop_limit)
{
    packet->at[is_ipv6(packet) ? 7 : 8] = hop_limit;
    if (!is_ipv6(packet))
        seal_header(packet);
}

/* With a hop limit of 64, and DF. */
static inline struct bytes make(const char *from, const char *to, uint8_t protocol,
                                const void *payload, size_t size)
{
    struct bytes packet = {0};
    if (strchr(to, ':')) {
        packet = (struct bytes){{0x60, [6] = protocol}, 40 + size};
        put16(packet.at + 4, size);
        memcpy(packet.at + 8, ip(from).bytes, 16);
        memcpy(packet.at + 24, ip(to).bytes, 16);
    } else {
        packet = (struct bytes){{0x45, [5] = 77, [6] = 0x40, [9] = protocol}, 20 + size};
        put16(packet.at + 2, packet.size);
        memcpy(packet.at + 12, ip(from).bytes, 4);
        memcpy(packet.at + 16, ip(to).bytes, 4);
    }
    memcpy(packet.at + packet.size - size, payload, size);
    set_hop_limit(&packet, 64);
    return packet;
}

/* `size` is the whole packet's. */
static inline struct bytes udp(const char *from, const char *to, size_t size)
{
    uint8_t payload[ROOM];
    for (size_t i = 0; i < size; i++)
        payload[i] = (uint8_t)(i * 7 + i / 251);
    return make(from, to, IPPROTO_UDP, payload, size - (strchr(to, ':') ? 40 : 20));
}

static inline struct bytes icmp(const char *from, const char *to, uint8_t type, uint8_t code,
                                unsigned value, const struct bytes *body)
{
    uint8_t payload[ROOM] = {type, code};
    put16(payload + 6, value);
    memcpy(payload + 8, body->at, body->size);
    struct bytes packet =
        make(from, to, strchr(to, ':') ? IPPROTO_ICMPV6 : IPPROTO_ICMP, payload, 8 + body->size);
    put16(packet.at + header_size(&packet) + 2, ~transport_sum(&packet));
    return packet;
}

/* Its MSS option comes after `nops` bytes of padding. */
static inline struct bytes syn(const char *from, const char *to, unsigned mss, size_t nops)
{
    uint8_t tcp[28] = {0x12, 0x34, 0, 80, [12] = 7 << 4, [13] = 0x12};
    memset(tcp + 20, 1, 8);
    memcpy(tcp + 20 + nops, (uint8_t[]){2, 4, mss >> 8, mss & 255}, 4);
    struct bytes packet = make(from, to, IPPROTO_TCP, tcp, sizeof tcp);
    put16(packet.at + header_size(&packet) + 16, ~transport_sum(&packet));
    return packet;
}

static inline struct bytes without_df(struct bytes packet)
{
    packet.at[6] = 0;
    seal_header(&packet);
    return packet;
}

#define PATH(...) ((const char *const[]){__VA_ARGS__, NULL})

/* As RFC 8754 4.1 has it, on the way to path[at]. A reduced header leaves path[0] out. */
static inline struct bytes wrap(const char *from, const char *const *path, size_t at, bool reduced,
                                const struct bytes *inner)
{
    size_t count = 0;
    while (path[count])
        count++;
    size_t entries = count - reduced;
    uint8_t payload[ROOM] = {is_ipv6(inner) ? 41 : 4, 2 * entries, 4, count - 1 - at, entries - 1};
    for (size_t i = 0; i < entries; i++)
        memcpy(payload + 8 + 16 * i, ip(path[count - 1 - i]).bytes, 16);
    memcpy(payload + 8 + 16 * entries, inner->at, inner->size);
    return make(from, path[at], IPPROTO_ROUTING, payload, 8 + 16 * entries + inner->size);
}

struct node {
    struct forward_plan plan;
    struct forward_route routes[32];
    struct forward_policy policies[4];
    struct forward_memory *memory;
    int64_t now_ms;
};

static inline void add_route(struct node *node, const char *to, const char *from, unsigned port)
{
    struct subnet any = {.address.family = net(to).address.family};
    node->routes[node->plan.route_count++] =
        (struct forward_route){net(to), from ? net(from) : any, .port = port};
}

static inline struct forward_policy *add_policy(struct node *node, const char *from, const char *to,
                                                const char *const *path)
{
    struct forward_policy *policy = &node->policies[node->plan.policy_count++];
    *policy = (struct forward_policy){.from = net(from), .to = net(to)};
    for (; *path; path++)
        policy->segments[policy->segment_count++] = ip(*path);
    return policy;
}

static inline int make_node(void **state)
{
    struct node *node = *state = memory_zeroed(sizeof *node);
    node->plan =
        (struct forward_plan){ip("fdf4:a::"), ip("10.0.0.10"),        net("198.18.0.0/15"),
                              .relay = true,  .routes = node->routes, .policies = node->policies};
    node->memory = forward_memory_new();
    node->now_ms = 1000;
    add_route(node, "fdf4:b::/64", NULL, B);
    add_route(node, "fdf4:c::/64", NULL, C);
    add_route(node, "fdf4:d::/64", NULL, D);
    add_route(node, "10.0.0.11", NULL, B);
    add_route(node, "10.0.0.12", NULL, C);
    return 0;
}

static inline int free_node(void **state)
{
    forward_memory_free(((struct node *)*state)->memory);
    free(*state);
    return 0;
}

#define NODE_TEST(name)                   \
    static void name##_on(struct node *); \
    static void name(void **state)        \
    {                                     \
        name##_on(*state);                \
    }                                     \
    static void name##_on(struct node *node)
#define WITH_NODE(name) cmocka_unit_test_setup_teardown(name, make_node, free_node)

struct outcome {
    struct bytes packets[OUTPUTS_MAX];
    unsigned ports[OUTPUTS_MAX];
    size_t count;
    unsigned drops[FORWARD_DROPS], drop_count;
    bool untouched;
};

static inline void collect(void *context, struct forward_verdict verdict,
                           const struct forward_packet *packet)
{
    struct outcome *outcome = context;
    if (verdict.port == FORWARD_DROP) {
        outcome->drops[verdict.drop]++;
        outcome->drop_count++;
        return;
    }
    assert_true(outcome->count < OUTPUTS_MAX && verdict.port <= FORWARD_SERVICE);
    assert_true(verdict.port >= TUNNELS_MAX || packet->size <= TUNNEL_MTU);
    struct bytes *copy = &outcome->packets[outcome->count];
    memcpy(copy->at, packet->data, copy->size = packet->size);
    assert_true(is_ipv6(copy) || sum16(0, copy->at, header_size(copy)) == 0xffff);
    outcome->ports[outcome->count++] = verdict.port;
    outcome->untouched = verdict.untouched;
}

/* As the dataplane does it. */
static inline struct outcome put(struct node *node, unsigned from, struct bytes in)
{
    struct forward_table *table = forward_table_new(&node->plan);
    uint8_t *room = memory_zeroed(FORWARD_HEADROOM + in.size);
    struct forward_packet packet = {memcpy(room + FORWARD_HEADROOM, in.at, in.size), in.size};
    struct outcome outcome = {0};
    struct forward_verdict verdict = forward_step(table, from, &packet);
    if (verdict.port == FORWARD_SLOW)
        forward_slow(node->memory, table, from, &packet, node->now_ms, collect, &outcome);
    else
        collect(&outcome, verdict, &packet);
    free(room);
    forward_table_free(table);
    return outcome;
}

static inline bool same(const struct bytes *a, const struct bytes *b)
{
    return a->size == b->size && memcmp(a->at, b->at, a->size) == 0;
}

static inline bool passed(struct outcome outcome, unsigned port)
{
    return outcome.count == 1 && !outcome.drop_count && outcome.ports[0] == port;
}

static inline bool passed_as(struct outcome outcome, unsigned port, struct bytes expected)
{
    return passed(outcome, port) && same(&outcome.packets[0], &expected);
}

static inline bool dropped(struct outcome outcome, enum forward_drop why)
{
    return !outcome.count && outcome.drop_count == 1 && outcome.drops[why];
}

/* Whether all that came out is a sound ICMP error of that kind, towards `port`. */
static inline bool answered(struct outcome outcome, unsigned port, unsigned type, unsigned code,
                            unsigned value)
{
    const struct bytes *error = &outcome.packets[0];
    const uint8_t *header = error->at + header_size(error);
    return outcome.count == 1 && outcome.ports[0] == port && header[0] == type &&
           header[1] == code && get16(header + 6) == value && transport_sum(error) == 0xffff &&
           error->at[is_ipv6(error) ? 6 : 9] == (is_ipv6(error) ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
}

static inline struct bytes aged(struct bytes packet, unsigned hops)
{
    set_hop_limit(&packet, (uint8_t)(packet.at[is_ipv6(&packet) ? 7 : 8] - hops));
    return packet;
}
