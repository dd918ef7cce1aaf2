#include "services/transfer/delta/rounds.h"

#include "lib/base/cursor.h"

#define FINE_MARGIN ((uint64_t)8 << 10)
/* Less than this is sent rather than asked about again. */
#define REFINE_MIN 1024
#define PATCH_HEAD_MAX 6 /* two varints of up to LIMIT_CHUNK */

uint64_t rounds_margin(enum chunk_kind kind)
{
    return kind == CHUNK_COARSE ? PIECES_MARGIN : kind == CHUNK_FINE ? FINE_MARGIN : 0;
}

static uint64_t back_from(uint64_t offset, uint64_t distance)
{
    return offset > distance ? offset - distance : 0;
}

bool rounds_next_gap(const struct ranges *found, uint64_t size, struct msg_range *gap)
{
    const struct msg_range *run = ranges_after(found, gap->end);
    gap->start = run && run->start <= gap->end ? run->end : gap->end;
    run = ranges_after(found, gap->start);
    gap->end = run ? run->start : size;
    return gap->start < size;
}

static struct excerpt narrow(struct excerpt excerpt, uint64_t start, uint64_t end)
{
    uint64_t stop = excerpt.offset + excerpt.size;
    start = start > excerpt.offset ? start : excerpt.offset;
    end = end < stop ? end : stop;
    return (struct excerpt){excerpt.data + (start - excerpt.offset), start, end - start,
                            excerpt.last && end == stop};
}

static void put_piece(enum piece_level level, struct piece piece, uint64_t *at, struct buffer *out)
{
    buffer_add_varint(out, (uint64_t)piece.size * 2 + (piece.offset != *at));
    if (piece.offset != *at)
        buffer_add_varint(out, piece.offset - *at);
    for (size_t i = pieces_hash_size(level); i--;)
        buffer_add(out, &(uint8_t){(uint8_t)(piece.hash >> 8 * i)}, 1);
    *at = pieces_end(piece);
}

static void put_pieces(const struct msg_frame_chunk *chunk, struct excerpt excerpt,
                       const struct ranges *found, struct buffer *out)
{
    enum piece_level level = rounds_level(chunk->kind);
    uint64_t margin = rounds_margin(chunk->kind), at = back_from(chunk->offset, PIECES_MARGIN);
    struct pieces pieces = {0};
    for (struct msg_range gap = {0}; rounds_next_gap(found, chunk->size, &gap); pieces.count = 0) {
        uint64_t start = chunk->offset + gap.start, end = chunk->offset + gap.end;
        pieces_cut(level, narrow(excerpt, back_from(start, margin), end + margin),
                   chunk->kind == CHUNK_FIND ? 1 : SIZE_MAX, &pieces);
        for (size_t i = 0; i < pieces.count; i++) {
            struct piece piece = pieces.items[i];
            if (piece.offset >= at && piece.offset < end && pieces_end(piece) > start)
                put_piece(level, piece, &at, out);
        }
    }
    pieces_free(&pieces);
}

static void put_patch(const uint8_t *bytes, size_t size, const struct ranges *found,
                      struct buffer *out)
{
    uint64_t at = 0;
    for (struct msg_range gap = {0}; rounds_next_gap(found, size, &gap); at = gap.end) {
        buffer_add_varint(out, gap.start - at);
        buffer_add_varint(out, gap.end - gap.start);
        buffer_add(out, bytes + gap.start, gap.end - gap.start);
    }
}

void rounds_encode(const struct msg_frame_chunk *chunk, struct excerpt excerpt,
                   const struct ranges *found, struct buffer *out)
{
    if (chunk->kind == CHUNK_PATCH)
        put_patch(excerpt.data + (chunk->offset - excerpt.offset), chunk->size, found, out);
    else
        put_pieces(chunk, excerpt, found, out);
}

enum chunk_kind rounds_next(enum chunk_kind kind, uint64_t size, const struct ranges *found)
{
    uint64_t total = ranges_total(found);
    if (kind == CHUNK_FIND)
        return size > LIMIT_CHUNK ? CHUNK_FIND : CHUNK_COARSE;
    if (kind == CHUNK_COARSE && size - total >= REFINE_MIN)
        return CHUNK_FINE;
    bool patches = kind == CHUNK_COARSE || kind == CHUNK_FINE;
    return patches && total > PATCH_HEAD_MAX * (found->count + 1) ? CHUNK_PATCH : CHUNK_DATA;
}

void rounds_decode_pieces(const struct msg_frame_chunk *chunk, struct blob data, struct pieces *out)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    uint64_t at = back_from(chunk->offset, PIECES_MARGIN), end = chunk->offset + chunk->size;
    for (out->count = 0; cursor.left;) {
        uint64_t head = cursor_varint(&cursor), size = head / 2;
        uint64_t skip = head % 2 ? cursor_varint(&cursor) : 0;
        uint64_t hash = cursor_number(&cursor, pieces_hash_size(rounds_level(chunk->kind)));
        if (cursor.failed || size < PIECES_SIZE_MIN || size > PIECES_SIZE_MAX || at >= end ||
            skip >= end - at || at + skip + size <= chunk->offset ||
            out->count == ROUNDS_PIECES_MAX) {
            out->count = 0;
            return;
        }
        pieces_add(out, (struct piece){at + skip, (uint32_t)size, (uint32_t)hash});
        at += skip + size;
    }
}

bool rounds_apply_patch(struct blob data, uint8_t *out, size_t size)
{
    struct cursor cursor = cursor_over(data.data, data.size);
    for (size_t at = 0; cursor.left && !cursor.failed;) {
        uint64_t skip = cursor_varint(&cursor), length = cursor_varint(&cursor);
        if (skip > size - at || length > size - at - skip)
            return false;
        cursor_copy(&cursor, out + at + skip, length);
        at += skip + length;
    }
    return !cursor.failed;
}
