#include "services/transfer/delta/piece_index.h"

#include <stdatomic.h>

#include "lib/os/pages.h"

/* With pieces of 9 KiB, this leaves half of the slots empty. */
#define BYTES_A_SLOT 4608
/* A piece that finds no slot within this many is left out, so no file can make a search long. */
#define STEPS_MAX 32

static _Atomic size_t all_bytes;

bool piece_index_begin(struct piece_index *index, uint64_t file_size)
{
    uint64_t wanted = file_size / BYTES_A_SLOT + STEPS_MAX;
    uint64_t most = PIECE_INDEX_BYTES_MAX / sizeof *index->slots;
    size_t capacity = wanted < most ? wanted : most, bytes = capacity * sizeof *index->slots;
    if (atomic_fetch_add(&all_bytes, bytes) + bytes > PIECE_INDEX_ALL_BYTES_MAX) {
        all_bytes -= bytes;
        return false;
    }
    *index = (struct piece_index){.slots = pages_map(bytes),
                                  .capacity = capacity,
                                  .highest = (uint32_t)(UINT32_MAX * (uint64_t)capacity / wanted)};
    return true;
}

void piece_index_free(struct piece_index *index)
{
    size_t bytes = index->capacity * sizeof *index->slots;
    if (index->slots)
        pages_unmap(index->slots, bytes);
    all_bytes -= bytes;
    *index = (struct piece_index){0};
}

/* The slot that holds such a piece, or else the one that would; or NULL. */
static struct piece *slot_of(const struct piece_index *index, struct piece piece)
{
    for (size_t step = 0; index->slots && piece.hash <= index->highest && step < STEPS_MAX;
         step++) {
        struct piece *slot = &index->slots[(piece.hash + step) % index->capacity];
        if (!slot->size || (slot->size == piece.size && slot->hash == piece.hash))
            return slot;
    }
    return NULL;
}

void piece_index_add(struct piece_index *index, struct piece piece)
{
    struct piece *slot = slot_of(index, piece);
    if (slot && !slot->size)
        *slot = piece;
}

bool piece_index_find(const struct piece_index *index, struct piece piece, uint64_t *offset)
{
    const struct piece *slot = slot_of(index, piece);
    if (!slot || !slot->size)
        return false;
    *offset = slot->offset;
    return true;
}
