/* TCP and UDP packets, and GSO packets as the TUN gives them, for the dataplane's tests. The
 * checksums here are worked out apart from the code under test. */
#pragma once

#include <netinet/in.h>
#include <string.h>

#include "services/mesh/dataplane/gso.h"
#include "services/mesh/forward/big_endian.h"

#define GSO_PACKETS_TCP_SIZE 32 /* with options */

struct gso_packets_shape {
    bool ipv6, udp;
    size_t start, size; /* of the payload, within the flow */
    uint16_t id;
    uint8_t flags; /* besides ACK */
};

static inline uint16_t gso_packets_sum(uint32_t sum, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        sum += i % 2 ? bytes[i] : (uint32_t)bytes[i] << 8;
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return (uint16_t)sum;
}

static inline size_t gso_packets_transport(const uint8_t *packet)
{
    return packet[0] >> 4 == 6 ? 40 : 20;
}

static inline bool gso_packets_is_udp(const uint8_t *packet)
{
    return packet[packet[0] >> 4 == 6 ? 6 : 9] == IPPROTO_UDP;
}

static inline uint8_t *gso_packets_checksum_field(uint8_t *packet)
{
    return packet + gso_packets_transport(packet) + (gso_packets_is_udp(packet) ? 6 : 16);
}

static inline uint16_t gso_packets_pseudo_sum(const uint8_t *packet, size_t size)
{
    size_t transport = gso_packets_transport(packet), addresses = transport == 40 ? 8 : 12;
    uint32_t rest = (uint32_t)(size - transport) + (gso_packets_is_udp(packet) ? 17 : 6);
    return gso_packets_sum(rest, packet + addresses, transport - addresses);
}

static inline void gso_packets_fix_checksums(uint8_t *packet, size_t size)
{
    size_t transport = gso_packets_transport(packet);
    if (transport == 20) {
        be_put16(packet + 10, 0);
        be_put16(packet + 10, ~gso_packets_sum(0, packet, 20));
    }
    uint8_t *field = gso_packets_checksum_field(packet);
    be_put16(field, 0);
    uint16_t sum = ~gso_packets_sum(gso_packets_pseudo_sum(packet, size), packet + transport,
                                    size - transport);
    be_put16(field, !sum && gso_packets_is_udp(packet) ? 0xffff : sum);
}

/* From 10.0.0.1 or fd00::1, port 1000, to 10.0.0.2 or fd00::2, port 2000. Returns its size. */
static inline size_t gso_packets_make(uint8_t *out, struct gso_packets_shape shape)
{
    size_t transport = shape.ipv6 ? 40 : 20;
    size_t headers = transport + (shape.udp ? 8 : GSO_PACKETS_TCP_SIZE),
           size = headers + shape.size;
    uint8_t protocol = shape.udp ? IPPROTO_UDP : IPPROTO_TCP;
    memset(out, 0, headers);
    if (shape.ipv6) {
        memcpy(out, (uint8_t[]){0x60, 0, 0, 7, 0, 0, protocol, 64, 0xfd, [23] = 1, 0xfd, [39] = 2},
               40);
        be_put16(out + 4, (uint32_t)size - 40);
    } else {
        memcpy(out, (uint8_t[]){0x45, [8] = 64, protocol, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2}, 20);
        be_put16(out + 2, (uint32_t)size);
        be_put16(out + 4, shape.id);
    }
    uint8_t *header = out + transport;
    be_put32(header, 1000u << 16 | 2000);
    if (shape.udp) {
        be_put16(header + 4, (uint32_t)(size - transport));
    } else {
        be_put32(header + 4, (uint32_t)(0xfffff000 + shape.start)); /* so that it wraps */
        memcpy(header + 12, (uint8_t[]){0x80, GSO_TCP_ACK | shape.flags, 1, [8] = 1, 1, 8, 10}, 12);
    }
    for (size_t i = 0; i < shape.size; i++)
        out[headers + i] = (uint8_t)((shape.start + i) * 2654435761u >> 24);
    gso_packets_fix_checksums(out, size);
    return size;
}

/* With a `step` of 0 it is one packet whose checksum is left to the device. */
static inline size_t gso_packets_read(uint8_t *out, struct gso_packets_shape shape, uint16_t step)
{
    uint8_t *packet = out + sizeof(struct gso_header);
    size_t size = gso_packets_make(packet, shape);
    be_put16(gso_packets_checksum_field(packet), gso_packets_pseudo_sum(packet, size));
    enum gso_kind kind = shape.udp ? GSO_UDP : shape.ipv6 ? GSO_TCP6 : GSO_TCP4;
    struct gso_header header = {GSO_NEEDS_CHECKSUM,
                                step ? kind : GSO_NONE,
                                (uint16_t)(size - shape.size),
                                step,
                                gso_packets_transport(packet),
                                shape.udp ? 6 : 16};
    memcpy(out, &header, sizeof header);
    return sizeof header + size;
}
