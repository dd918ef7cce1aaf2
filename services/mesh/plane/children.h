/* The children of all tunnels, found by inbound SPI. Start from {0}. Adding and removing must not
 * overlap with any other use. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "services/mesh/plane/esp.h"
#include "services/mesh/plane/replay.h"

#define CHILDREN_BUCKETS 512

struct child {
    struct child *next;
    unsigned tunnel;
    struct esp in, out;
    bool narrowed;
    struct tunnel_selectors local, remote;
    _Atomic uint64_t sequence; /* the last one claimed; it goes on counting past the end */
    pthread_mutex_t lock;
    struct replay replay; /* under `lock` */
};

struct children {
    struct child *buckets[CHILDREN_BUCKETS];
};

void children_add(struct children *children, unsigned tunnel, const struct tunnel_child *keys);
struct child *children_find(const struct children *children, uint32_t spi_in);
void children_remove(struct children *children, struct child *child);
void children_clear(struct children *children);

/* The first of `count` sequence numbers that are the caller's alone, or 0 if they would wrap (RFC
 * 4303 3.3.3). Each serves as its packet's IV too. Safe from any thread. */
uint32_t children_claim(struct child *child, size_t count);
/* The highest sequence number in use, either way. Safe from any thread. */
uint64_t children_highest(struct child *child);
