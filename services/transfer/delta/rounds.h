/* The data of a delta's chunk frames: lists of pieces, and patches. docs/internals/deltas.md has
 * the formats. They carry no checksum, because the chunk's digest judges what they lead to. No I/O.
 */
#pragma once

#include "proto/frame.h"
#include "services/transfer/common/ranges.h"
#include "services/transfer/delta/pieces.h"

#define ROUNDS_PIECES_MAX 2048 /* in one list */
#define ROUNDS_FOUND_MAX 256   /* separate runs of one chunk that are taken from the old file */

static inline enum piece_level rounds_level(enum chunk_kind kind)
{
    return kind == CHUNK_FINE ? PIECES_FINE : PIECES_COARSE;
}

/* How much of the file rounds_encode needs on either side of the chunk. */
uint64_t rounds_margin(enum chunk_kind kind);
/* Moves `gap` on to the next run of the chunk that is not found. Start from {0}. A round reads only
 * those runs, and the margin on each side of them. */
bool rounds_next_gap(const struct ranges *found, uint64_t size, struct msg_range *gap);
/* Appends the chunk's data. `found` is what the receiver has of it, counted from its start. */
void rounds_encode(const struct msg_frame_chunk *chunk, struct excerpt excerpt,
                   const struct ranges *found, struct buffer *out);
/* What to send once a frame of that kind has left the receiver with `found` of `size` bytes. */
enum chunk_kind rounds_next(enum chunk_kind kind, uint64_t size, const struct ranges *found);

/* Gives pieces that are in order, and reach into the chunk; none if the list is malformed. */
void rounds_decode_pieces(const struct msg_frame_chunk *chunk, struct blob data,
                          struct pieces *out);
/* Writes a patch's bytes over `size` bytes at `out`. False if it is malformed. */
bool rounds_apply_patch(struct blob data, uint8_t *out, size_t size);
