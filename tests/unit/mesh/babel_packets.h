/* Babel packets written out by hand, for tests and the fuzzer. */
#pragma once

#include <netinet/in.h>
#include <string.h>

#include "services/mesh/babel/tlv.h"
#include "services/mesh/common/checksum.h"
#include "services/mesh/forward/big_endian.h"

#define WIRE_NODE ((struct address){AF_INET6, {0xfd, 0xf4, 1, 2, 3, 4, 5, 6}})
#define WIRE_SELF ((struct address){AF_INET6, {0xfe, 0x80, [8] = 0xfd, 0xf4, 1, 2, 3, 4, 5, 6}})
#define WIRE_NEIGHBOUR ((struct address){AF_INET6, {0xfe, 0x80, [15] = 9}})

struct wire_packet {
    uint8_t bytes[2 * TUNNEL_MTU];
    size_t size;
};

/* Sets the lengths of IPv6 and UDP, and the checksum. */
static inline void wire_seal(struct wire_packet *packet)
{
    uint8_t *udp = packet->bytes + TLV_IP_SIZE;
    size_t length = packet->size - TLV_IP_SIZE;
    be_put16(packet->bytes + 4, length);
    be_put16(udp + 4, length);
    be_put16(udp + 6, 0);
    uint16_t sum = checksum_finish(
        checksum_add(checksum_pseudo(packet->bytes, IPPROTO_UDP, length), udp, length));
    be_put16(udp + 6, sum ? sum : 0xffff);
}

/* From WIRE_NEIGHBOUR to the group. */
static inline struct wire_packet wire_around(const uint8_t *body, size_t size)
{
    struct wire_packet packet = {
        {0x60, [6] = IPPROTO_UDP, 1, [40] = 0x1a, 0x28, 0x1a, 0x28, [48] = 42, 2},
        TLV_HEADERS_SIZE + size};
    memcpy(packet.bytes + 8, WIRE_NEIGHBOUR.bytes, 16);
    memcpy(packet.bytes + 24, TLV_GROUP.bytes, 16);
    be_put16(packet.bytes + 50, size);
    memcpy(packet.bytes + TLV_HEADERS_SIZE, body, size);
    wire_seal(&packet);
    return packet;
}

/* Starts to read a packet as its addressee would, whoever that is. */
static inline bool wire_overhear(struct tlv_reader *reader, const uint8_t *packet, size_t size)
{
    struct address to = {.family = AF_INET6};
    memcpy(to.bytes, packet + 24, 16);
    return tlv_read_start(reader, &to, packet, size);
}
