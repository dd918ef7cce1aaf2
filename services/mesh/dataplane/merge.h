/* Joins consecutive TCP segments or UDP datagrams of one flow into one write to the TUN. The kernel
 * does not check the checksums of a burst, so a packet joins only if its own are right. No I/O. */
#pragma once

#include <sys/uio.h>

#include "services/mesh/dataplane/burst.h"

#define MERGE_PACKETS_MAX 64
#define MERGE_HEADERS_MAX (40 + 60)

struct merge {
    const uint8_t *first;
    size_t first_size;
    size_t count;
    size_t size;                    /* of the joined packet */
    size_t transport, headers_size; /* offsets */
    bool tcp, closed, pushed;
    struct burst_header header;
    uint8_t headers[MERGE_HEADERS_MAX];
    struct iovec pieces[2 + MERGE_PACKETS_MAX];
};

/* Packets are as long as their IP headers say. They are not changed, and must outlive the merge.
 * `tcp` and `udp` say what may be joined. */
void merge_start(struct merge *merge, const uint8_t *packet, size_t size, bool tcp, bool udp);
/* False if the packet does not continue the burst. */
bool merge_add(struct merge *merge, const uint8_t *packet, size_t size);
/* Returns how many of `pieces` to write. */
size_t merge_finish(struct merge *merge);
