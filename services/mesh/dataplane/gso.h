/* What the TUN gives and takes: a virtio header, then one packet or a GSO packet, which is many TCP
 * or UDP segments under a single set of headers (virtio 1.2, 5.1.6). No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#define GSO_BYTES_MAX 65535

#define GSO_NEEDS_CHECKSUM 1 /* the field holds only the pseudo-header's sum */

enum gso_kind {
    GSO_NONE = 0,
    GSO_TCP4 = 1,
    GSO_TCP6 = 4,
    GSO_UDP = 5,
};

struct gso_header {
    uint8_t flags, kind;
    uint16_t headers_size, segment_size;
    uint16_t checksum_start, checksum_offset;
};

#define GSO_TCP_SIZE 20
#define GSO_TCP_SEQUENCE 4
#define GSO_TCP_OFFSET 12
#define GSO_TCP_FLAGS 13
#define GSO_TCP_CHECKSUM 16
#define GSO_TCP_FIN 0x01
#define GSO_TCP_PSH 0x08
#define GSO_TCP_ACK 0x10
#define GSO_TCP_CWR 0x80

#define GSO_UDP_SIZE 8
#define GSO_UDP_LENGTH 4
#define GSO_UDP_CHECKSUM 6

/* Turns one read from the TUN into whole packets with complete checksums. */
struct gso_split {
    struct gso_header header;
    const uint8_t *packet;
    size_t size;
    size_t headers_size; /* that each segment repeats */
    size_t done;         /* bytes of `packet` */
    uint16_t count;      /* segments made */
};

/* False if the bytes make no sense. They must outlive the split. */
bool gso_split_start(struct gso_split *split, const uint8_t *bytes, size_t size);
/* The size of the next packet, or 0 after the last. */
size_t gso_split_next_size(const struct gso_split *split);
void gso_split_next(struct gso_split *split, uint8_t *out);

/* Joins consecutive TCP segments or UDP datagrams of one flow into one write to the TUN. The kernel
 * does not check a GSO packet's checksums, so a packet joins only if its own are right. */
#define GSO_MERGE_PACKETS_MAX 64
#define GSO_MERGE_HEADERS_MAX (40 + 60)

struct gso_merge {
    const uint8_t *first;
    size_t first_size;
    size_t count;
    size_t size;                    /* of the joined packet */
    size_t transport, headers_size; /* offsets */
    bool tcp, closed, pushed;
    struct gso_header header;
    uint8_t headers[GSO_MERGE_HEADERS_MAX];
    struct iovec pieces[2 + GSO_MERGE_PACKETS_MAX];
};

/* Packets are as long as their IP headers say. They are not changed, and must outlive the merge.
 * `tcp` and `udp` say what may be joined. */
void gso_merge_start(struct gso_merge *merge, const uint8_t *packet, size_t size, bool tcp,
                     bool udp);
/* False if the packet does not continue the merged one. */
bool gso_merge_add(struct gso_merge *merge, const uint8_t *packet, size_t size);
/* Returns how many of `pieces` to write. */
size_t gso_merge_finish(struct gso_merge *merge);
