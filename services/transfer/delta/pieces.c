/* A gear hash rolls over the last 64 bytes. A place where its top bits are zero is a candidate, and
 * a candidate with no other just before it is a cut. So a cut depends only on the bytes near it,
 * and any part of a file can be cut by itself. Where there is no cut for long, as in a run of
 * zeros, the file is cut at multiples of `grid`. */
#include "services/transfer/delta/pieces.h"

#include <pthread.h>
#include <stdlib.h>

#include "lib/base/byte_order.h"
#include "lib/base/memory.h"
#include "proto/digest.h"

#define GEAR_WINDOW 64

static const struct rule {
    uint64_t below; /* a candidate's hash is less than this */
    uint64_t apart, grid;
    size_t hash_size;
} rules[] = {
    [PIECES_COARSE] = {(uint64_t)1 << (64 - 13), 1024, PIECES_SIZE_MAX / 2, 4},
    [PIECES_FINE] = {(uint64_t)1 << (64 - 8), PIECES_SIZE_MIN, 4096, 3},
};

static uint64_t gear[UINT8_MAX + 1];

static void fill_gear(void)
{
    for (uint64_t byte = 0; byte < COUNT_OF(gear); byte++) {
        uint64_t number = byte_order_big64(byte);
        gear[byte] = digest_of(&number, sizeof number).low;
    }
}

size_t pieces_hash_size(enum piece_level level)
{
    return rules[level].hash_size;
}

uint32_t pieces_hash(enum piece_level level, const uint8_t *bytes, size_t size)
{
    return (uint32_t)(digest_of(bytes, size).low >> (64 - 8 * rules[level].hash_size));
}

void pieces_add(struct pieces *pieces, struct piece piece)
{
    if (pieces->count == pieces->capacity) {
        pieces->capacity = pieces->capacity * 2 + 64;
        pieces->items = memory_resize(pieces->items, pieces->capacity, sizeof *pieces->items);
    }
    pieces->items[pieces->count++] = piece;
}

void pieces_free(struct pieces *pieces)
{
    free(pieces->items);
    *pieces = (struct pieces){0};
}

/* Returns the place after the next candidate's last byte, or `stop`. */
static size_t roll(const uint8_t *bytes, size_t at, size_t stop, uint64_t below, uint64_t *state)
{
    uint64_t hash = *state;
#pragma GCC unroll 8
    while (at < stop) {
        hash = hash * 2 + gear[bytes[at++]];
        if (hash < below)
            break;
    }
    *state = hash;
    return at;
}

struct cutter {
    enum piece_level level;
    struct excerpt excerpt;
    struct pieces *out;
    size_t start; /* of the piece in hand, or SIZE_MAX before the first cut */
};

static void cut_at(struct cutter *cutter, size_t at)
{
    size_t start = cutter->start, size = at - start;
    if (start != SIZE_MAX && size >= PIECES_SIZE_MIN && size <= PIECES_SIZE_MAX)
        pieces_add(cutter->out,
                   (struct piece){cutter->excerpt.offset + start, (uint32_t)size,
                                  pieces_hash(cutter->level, cutter->excerpt.data + start, size)});
    cutter->start = at;
}

void pieces_cut(enum piece_level level, struct excerpt excerpt, size_t most, struct pieces *out)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_gear);
    const struct rule *rule = &rules[level];
    struct cutter cutter = {level, excerpt, out, excerpt.offset ? SIZE_MAX : 0};
    /* What lies before the excerpt is taken to be whatever would prevent a cut. */
    size_t candidate = GEAR_WINDOW, chosen = GEAR_WINDOW + rule->apart, at = 0;
    uint64_t hash = 0;
    while (at < excerpt.size && out->count < most) {
        size_t line = at + rule->grid - (excerpt.offset + at) % rule->grid;
        at = roll(excerpt.data, at, line < excerpt.size ? line : excerpt.size, rule->below, &hash);
        bool is_chosen = hash < rule->below && at >= candidate + rule->apart;
        if (is_chosen || (at == line && at >= chosen + rule->grid))
            cut_at(&cutter, at);
        chosen = is_chosen ? at : chosen;
        candidate = hash < rule->below && at > candidate ? at : candidate;
    }
    if (excerpt.last && out->count < most)
        cut_at(&cutter, excerpt.size);
}
