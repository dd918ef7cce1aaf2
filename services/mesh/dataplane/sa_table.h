/* The child SAs of all tunnels, found by inbound SPI, with their sequence numbers and replay
 * windows. Start from {0}. Adding and removing must not overlap with any other use. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "services/mesh/dataplane/esp.h"

#define SA_TABLE_BUCKETS 512

/* The sequence numbers that a receiver has seen (RFC 4303 3.4.3), as a ring of words that moves
 * without shifting (RFC 6479). Start from {0}. */
#define REPLAY_WINDOW 4096
#define REPLAY_WORDS 128 /* a power of two, and at least one more than the window fills */

struct replay {
    uint32_t highest;
    uint64_t seen[REPLAY_WORDS];
};

bool replay_is_new(const struct replay *replay, uint32_t sequence);
/* Only for an authentic packet. False if it is not new. */
bool replay_accept(struct replay *replay, uint32_t sequence);

struct sa_table_entry {
    struct sa_table_entry *next;
    unsigned tunnel;
    struct esp in, out;
    bool narrowed;
    struct tunnel_selectors local, remote;
    _Atomic uint64_t sequence; /* the last one claimed; it goes on counting past the end */
    pthread_mutex_t lock;
    struct replay replay; /* under `lock` */
};

struct sa_table {
    struct sa_table_entry *buckets[SA_TABLE_BUCKETS];
};

void sa_table_add(struct sa_table *table, unsigned tunnel, const struct tunnel_child *keys);
struct sa_table_entry *sa_table_find(const struct sa_table *table, uint32_t spi_in);
void sa_table_remove(struct sa_table *table, struct sa_table_entry *child);
void sa_table_clear(struct sa_table *table);

/* The first of `count` sequence numbers that are the caller's alone, or 0 if they would wrap (RFC
 * 4303 3.3.3). Each serves as its packet's IV too. Safe from any thread. */
uint32_t sa_table_claim_sequence(struct sa_table_entry *child, size_t count);
/* The highest sequence number in use, either way. Safe from any thread. */
uint64_t sa_table_highest_sequence(struct sa_table_entry *child);
