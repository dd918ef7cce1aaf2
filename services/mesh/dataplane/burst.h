/* What the TUN gives and takes: a virtio header, then one packet or a burst of TCP or UDP segments
 * under a single set of headers (virtio 1.2, 5.1.6). split.h takes bursts apart, and merge.h makes
 * them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BURST_BYTES_MAX 65535

#define BURST_NEEDS_CHECKSUM 1 /* the field holds only the pseudo-header's sum */

enum burst_kind {
    BURST_NONE = 0,
    BURST_TCP4 = 1,
    BURST_TCP6 = 4,
    BURST_UDP = 5,
};

struct burst_header {
    uint8_t flags, kind;
    uint16_t headers_size, step;
    uint16_t checksum_start, checksum_offset;
};

#define BURST_TCP_SIZE 20
#define BURST_TCP_SEQUENCE 4
#define BURST_TCP_OFFSET 12
#define BURST_TCP_FLAGS 13
#define BURST_TCP_CHECKSUM 16
#define BURST_TCP_FIN 0x01
#define BURST_TCP_PSH 0x08
#define BURST_TCP_ACK 0x10
#define BURST_TCP_CWR 0x80

#define BURST_UDP_SIZE 8
#define BURST_UDP_LENGTH 4
#define BURST_UDP_CHECKSUM 6

/* Writes `size` into a packet's IP header, which has been checked, and mends IPv4's checksum. */
void burst_set_size(uint8_t *packet, size_t size);
