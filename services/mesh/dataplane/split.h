/* Turns one read from the TUN into whole packets with complete checksums. No I/O. */
#pragma once

#include "services/mesh/dataplane/burst.h"

struct split {
    struct burst_header header;
    const uint8_t *packet;
    size_t size;
    size_t headers_size; /* that each segment repeats */
    size_t done;         /* bytes of `packet` */
    uint16_t count;      /* segments made */
};

/* False if the bytes make no sense. They must outlive the split. */
bool split_start(struct split *split, const uint8_t *bytes, size_t size);
/* The size of the next packet, or 0 after the last. */
size_t split_next_size(const struct split *split);
void split_next(struct split *split, uint8_t *out);
