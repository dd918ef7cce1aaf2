/* Babel's packet format. The bytes follow the diagrams of RFC 8966, 9079, 9229 and 9616. */
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/memory.h"
#include "tests/unit/mesh/babel_packets.h"
#include "tests/unit/unit.h"

#define ID "060a 0000 0000000000000007 "
#define HOP4 "0706 0100 c0000201 "
#define TIMES " 0190 0005 0060 " /* interval, seqno and metric */
#define GONE " 0190 0005 ffff "

static struct wire_packet from_hex(const char *hex)
{
    uint8_t body[TUNNEL_MTU];
    size_t size = 0;
    for (hex += strspn(hex, " "); *hex; hex += 2 + strspn(hex + 2, " "))
        body[size++] = (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
    return wire_around(body, size);
}

static void print_prefix(FILE *out, const struct babel_prefix *prefix)
{
    fprintf(out, " %s", prefix->to.address.family ? address_format_subnet(&prefix->to).text : "*");
    if (prefix->from.prefix)
        fprintf(out, " from %s", address_format_subnet(&prefix->from).text);
}

static void print_tlv(FILE *out, const struct tlv *tlv)
{
    static const char *const names[] = {
        [TLV_ACK_REQUEST] = "ack?",    [TLV_ACK] = "ack",
        [TLV_HELLO] = "hello",         [TLV_IHU] = "ihu",
        [TLV_UPDATE] = "update",       [TLV_ROUTE_REQUEST] = "route?",
        [TLV_SEQNO_REQUEST] = "seqno?"};
    const struct {
        char letter;
        unsigned long long value;
    } fields[] = {{'o', tlv->opaque},
                  {'u', tlv->unicast},
                  {'r', tlv->router_id},
                  {'s', tlv->seqno},
                  {'m', tlv->metric},
                  {'i', tlv->interval},
                  {'h', tlv->hops},
                  {'t', tlv->stamped ? tlv->stamps[0] : 0},
                  {'t', tlv->stamped ? tlv->stamps[1] : 0}};
    fputs(names[tlv->type], out);
    if (tlv->type >= TLV_UPDATE)
        print_prefix(out, &tlv->prefix);
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i].value)
            fprintf(out, " %c%llx", fields[i].letter, fields[i].value);
    }
    fputs(";", out);
}

/* Also writes what it reads, if given a writer. */
static void assert_reads(const uint8_t *packet, size_t size, const char *expected,
                         struct tlv_writer *writer)
{
    char text[512] = "";
    FILE *out = fmemopen(text, sizeof text, "w");
    struct tlv_reader reader;
    assert_true(tlv_read_start(&reader, &WIRE_SELF, packet, size));
    for (struct tlv tlv; tlv_read(&reader, &tlv);) {
        print_tlv(out, &tlv);
        if (writer)
            tlv_write(writer, &tlv);
    }
    fclose(out);
    assert_string_equal(text, expected);
}

static const struct {
    const char *hex, *meaning;
} cases[] = {
    {"00 0102 0000 6303 aabbcc 0302 0009", "ack o9;"}, /* padding, and an unknown TLV */
    {"0206 0000 1234 0064", "ack? o1234 i64;"},
    {"0406 0000 0001 0190", "hello s1 i190;"},
    {"0406 ffff 0001 0000", "hello u1 s1;"},
    {"040c 0000 0001 0190 0304 0000abcd", "hello s1 i190 tabcd;"},
    {"040d 0000 0001 0190 0305 0000abcd ee", "hello s1 i190 tabcd;"},
    {"040b 0000 0001 0190 0303 00abcd", "hello s1 i190;"},
    {"040c 0000 0001 0190 00 0100 7f01 aa", "hello s1 i190;"},
    {"0408 0000 0001 0190 8100", ""}, /* an unknown mandatory sub-TLV */
    {"0408 0000 0001 0190 0105", ""}, /* a sub-TLV that overruns */
    {"040a 0000 0001 0190 8002 08 0a", ""},
    {"0404 0000 0001 0302 0009", "ack o9;"},
    {"0302 0009 0406 0000", "ack o9;"},

    {"0510 0000 0060 04b0 0308 00000001 00000002", "ihu m60 i4b0 t1 t2;"},
    {"050e 0300 0060 04b0 fdf4010203040506", "ihu m60 i4b0;"},
    {"0516 0200 0060 04b0 fe80000000000000 fdf4010203040506", "ihu m60 i4b0;"},
    {"050e 0300 0060 04b0 fdf4010203040507", ""}, /* for another */
    {"050a 0400 0060 04b0 c0000201", ""},
    {"0506 0900 0060 04b0", ""},
    {"0506 0000 0060 0000", ""},

    {ID "080e 0200 2000" TIMES "20010db8", "update 2001:db8::/32 r7 s5 m60 i190;"},
    {ID "080e 0200 1c00" TIMES "20010dbf", "update 2001:db0::/28 r7 s5 m60 i190;"},
    {ID "080a 0200 0000" TIMES, "update ::/0 r7 s5 m60 i190;"},
    {ID "080d 0400 1800" TIMES "c00002", "update 192.0.2.0/24 r7 s5 m60 i190;"},
    {ID HOP4 "080d 0100 1800" TIMES "c00002", "update 192.0.2.0/24 r7 s5 m60 i190;"},
    {ID "0812 0300 8000" TIMES "0000000000000001", "update fe80::1/128 r7 s5 m60 i190;"},
    {ID "080d 0100 1800" TIMES "c00002", ""}, /* no IPv4 next hop */
    {ID "0706 0400 c0000201 080d 0100 1800" TIMES "c00002", ""},
    {"080e 0200 2000" TIMES "20010db8", ""}, /* no router id */
    {"060a 0000 ffffffffffffffff 080e 0200 2000" TIMES "20010db8", ""},
    {ID "080e 0200 2000 0000 0005 0060 20010db8", ""},
    {ID "080f 0400 2100" TIMES "c000020100", ""},
    {ID "080d 0200 2000" TIMES "20010d", ""},
    {ID "080e 0500 2000" TIMES "20010db8", ""},
    {"080d 0100 1800" GONE "c00002", "update 192.0.2.0/24 s5 mffff i190;"},
    {"080a 0000 0000" GONE, "update * s5 mffff i190;"},
    {ID "080a 0000 0000" TIMES, ""},
    {"080a 0000 0800" GONE, ""},

    /* The parser's state, which ignored TLVs change too. */
    {ID "0810 0280 3000" TIMES "20010db80001 080b 0200 3005" TIMES "02",
     "update 2001:db8:1::/48 r7 s5 m60 i190;update 2001:db8:2::/48 r7 s5 m60 i190;"},
    {ID "0812 0280 3000" TIMES "20010db80001 ff00 080b 0200 3005" TIMES "02",
     "update 2001:db8:2::/48 r7 s5 m60 i190;"},
    {"060c 0000 0000000000000008 ff00 080a 0200 0000" TIMES, "update ::/0 r8 s5 m60 i190;"},
    {ID "080b 0200 3005" TIMES "02", ""},
    {ID HOP4 "080d 0180 1800" TIMES "c00002 080b 0400 1802" TIMES "03",
     "update 192.0.2.0/24 r7 s5 m60 i190;"},
    {"081a 0240 8000" TIMES "20010db800000000 00000000000000aa",
     "update 2001:db8::aa/128 raa s5 m60 i190;"},
    {"080e 0440 2000" TIMES "c0000201", "update 192.0.2.1/32 rc0000201 s5 m60 i190;"},

    {ID "0811 0200 0000" TIMES "8005 20 20010db8",
     "update ::/0 from 2001:db8::/32 r7 s5 m60 i190;"},
    {ID "080f 0400 0000" TIMES "8003 08 0a ee", "update 0.0.0.0/0 from 10.0.0.0/8 r7 s5 m60 i190;"},
    {ID "0812 0400 0000" TIMES "8002 08 0a 8002 08 0b", ""},
    {ID "080d 0400 0000" TIMES "8001 00", ""},
    {ID "080e 0400 0000" TIMES "8002 10 0a", ""},
    {"080e 0000 0000" GONE "8002 08 20", ""},

    {"0902 0000", "route? *;"},
    {"0906 0000 8002 08 20", ""},
    {"0903 0108 0a 0903 0408 0b", "route? 10.0.0.0/8;route? 11.0.0.0/8;"},
    {"0907 0108 0a 8002 08 0b", "route? 10.0.0.0/8 from 11.0.0.0/8;"},
    {"0a0f 0108 0006 4000 0000000000000007 0a", "seqno? 10.0.0.0/8 r7 s6 h40;"},
    {"0a0f 0108 0006 0000 0000000000000007 0a", ""},
    {"0a0e 0000 0006 4000 0000000000000007", ""},
};

TEST(each_case_reads_as_the_rfcs_say_and_survives_being_written)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct wire_packet packet = from_hex(cases[i].hex);
        struct tlv_writer writer = {0};
        assert_reads(packet.bytes, packet.size, cases[i].meaning, &writer);
        size_t size = tlv_write_finish(&writer, &WIRE_NEIGHBOUR, &WIRE_SELF);
        assert_reads(writer.packet, size, cases[i].meaning, NULL);
    }
}

TEST(updates_share_their_router_id_and_the_start_of_their_prefix)
{
    struct wire_packet expected =
        from_hex(ID "0810 0280 3000" TIMES "20010db80001 080b 0280 3005" TIMES "02"
                    "080b 0400 0800" TIMES "0a 0903 0108 0a");
    struct tlv_writer writer = {0};
    struct tlv_reader reader;
    assert_true(tlv_read_start(&reader, &WIRE_SELF, expected.bytes, expected.size));
    for (struct tlv tlv; tlv_read(&reader, &tlv);)
        tlv_write(&writer, &tlv);
    assert_int_equal(tlv_write_finish(&writer, &WIRE_NEIGHBOUR, &TLV_GROUP), expected.size);
    assert_memory_equal(writer.packet + 4, expected.bytes + 4, expected.size - 4);
}

TEST(only_an_intact_packet_from_a_neighbour_is_read)
{
    /* IP version, protocol, source, destination, both ports, magic, version and body length. */
    static const size_t fields[] = {0, 6, 8, 39, 41, 43, 48, 49, 50};
    const struct wire_packet good = from_hex("0302 0009");
    struct tlv_reader reader;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        struct wire_packet packet = good;
        packet.bytes[fields[i]] ^= 0x10;
        wire_seal(&packet);
        assert_false(tlv_read_start(&reader, &WIRE_SELF, packet.bytes, packet.size));
    }
    for (size_t size = 0; size < good.size; size++)
        assert_false(tlv_read_start(&reader, &WIRE_SELF, good.bytes, size));
    struct wire_packet damaged = good;
    damaged.bytes[good.size - 1] ^= 1;
    assert_false(tlv_read_start(&reader, &WIRE_SELF, damaged.bytes, damaged.size));
}

TEST(the_trailer_is_not_read)
{
    struct wire_packet packet = from_hex("0302 0009 0302 000a");
    be_put16(packet.bytes + 50, 4);
    wire_seal(&packet);
    assert_reads(packet.bytes, packet.size, "ack o9;", NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_case_reads_as_the_rfcs_say_and_survives_being_written),
        cmocka_unit_test(updates_share_their_router_id_and_the_start_of_their_prefix),
        cmocka_unit_test(only_an_intact_packet_from_a_neighbour_is_read),
        cmocka_unit_test(the_trailer_is_not_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
