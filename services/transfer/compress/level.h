/* Chooses zstd's level for a job's streams on one wire, from how long the wire takes over a byte
 * and how long zstd does; docs/internals/compression.md has the rules. No I/O and no lock; start
 * from {0}. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LEVEL_NONE 0
#define LEVEL_MAX 19
#define LEVEL_AUTO (-1)
/* The wire is judged by no less than this. A frame of this size is large: it cannot arrive in one
 * packet, even an offloaded one. */
#define LEVEL_SAMPLE_BYTES ((uint64_t)128 << 10)

struct level {
    int steps; /* from the level that a job starts with */
    enum {
        PROBE_NONE,
        PROBE_WANTED,
        PROBE_SENT
    } probe;
    /* Since the last choice. */
    double work, plain, small; /* ns that level 1 would have taken; bytes before and after */
    double wire_bytes, wire_ns;
    /* As measured, or 0. */
    double cost, ratio;              /* level 1's ns a byte; size after over size before */
    double wire;                     /* ns a byte, over all streams */
    int64_t judged, changed, probed; /* clock_ns */
    int64_t slow_until;              /* clock_ns before which no sample shows a fast wire */
    int64_t hold;                    /* ns after `probed` for which it stays on */
};

/* What the receiver saw of one stream, and what else the choice depends on. */
struct level_report {
    uint64_t bytes,
        ns;           /* that arrived, which is not 0, and that it waited in the middle of frames */
    bool large;       /* only large frames are counted */
    unsigned streams; /* on the wire */
    uint64_t limit;   /* --limit, or 0 */
    int64_t now;      /* clock_ns */
};

/* The value of --compress: LEVEL_NONE or a level; LEVEL_AUTO for all else. */
int level_parse(const char *option);
/* For a wire that is known to be fast: no level until a report shows otherwise. */
void level_start_off(struct level *level);
/* LEVEL_NONE while compressing does not pay. */
int level_current(const struct level *level);
/* The data shrinks, and the processor is too short for the higher levels. */
bool level_is_short_of_cpu(const struct level *level);
/* True, once, when a large block should go uncompressed to measure the wire. */
bool level_take_probe(struct level *level);
/* A block was made at `used`. */
void level_add_block(struct level *level, int used, uint64_t plain, uint64_t small, int64_t ns);
void level_add_report(struct level *level, const struct level_report *report);
