/* The children of all tunnels, found by inbound SPI. Start from {0}. Adding and removing must not
 * overlap with any other use. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "services/mesh/dataplane/esp.h"
#include "services/mesh/dataplane/replay.h"

#define KEYRING_BUCKETS 512

struct keyring_child {
    struct keyring_child *next;
    unsigned tunnel;
    struct esp in, out;
    bool narrowed;
    struct tunnel_selectors local, remote;
    _Atomic uint64_t sequence; /* the last one claimed; it goes on counting past the end */
    pthread_mutex_t lock;
    struct replay replay; /* under `lock` */
};

struct keyring {
    struct keyring_child *buckets[KEYRING_BUCKETS];
};

void keyring_add(struct keyring *keyring, unsigned tunnel, const struct tunnel_child *keys);
struct keyring_child *keyring_find(const struct keyring *keyring, uint32_t spi_in);
void keyring_remove(struct keyring *keyring, struct keyring_child *child);
void keyring_clear(struct keyring *keyring);

/* The first of `count` sequence numbers that are the caller's alone, or 0 if they would wrap (RFC
 * 4303 3.3.3). Each serves as its packet's IV too. Safe from any thread. */
uint32_t keyring_claim(struct keyring_child *child, size_t count);
/* The highest sequence number in use, either way. Safe from any thread. */
uint64_t keyring_highest(struct keyring_child *child);
