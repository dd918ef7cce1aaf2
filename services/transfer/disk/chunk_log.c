#include "services/transfer/disk/chunk_log.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/byte_order.h"
#include "lib/base/cursor.h"
#include "lib/base/file.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "proto/frame.h"
#include "services/transfer/disk/basis.h"

/* An entry is four big-endian numbers of 8 bytes: a chunk's offset, its size (with HOLE added for a
 * hole) and its digest. The first entry is the header: VERSION, 0 and the source's digest. */
#define VERSION 1
#define ENTRY 32
#define HOLE ((uint64_t)1 << 63)

static void add_entry(struct buffer *out, uint64_t first, uint64_t second, struct digest digest)
{
    uint64_t entry[] = {byte_order_big64(first), byte_order_big64(second),
                        byte_order_big64(digest.high), byte_order_big64(digest.low)};
    buffer_add(out, entry, ENTRY);
}

void chunk_log_add(struct chunk_log *log, const struct msg_frame_chunk *chunk)
{
    if (!log->count && !log->pending.size)
        add_entry(&log->pending, VERSION, 0, log->source);
    add_entry(&log->pending, chunk->offset, chunk->size | (chunk->kind == CHUNK_HOLE ? HOLE : 0),
              chunk->digest);
}

int chunk_log_flush(struct chunk_log *log)
{
    int fd = open(log->path, O_WRONLY | O_CREAT | O_CLOEXEC | (log->count ? 0 : O_TRUNC), 0600);
    if (fd < 0)
        return -1;
    if (lseek(fd, (off_t)(log->count * ENTRY), SEEK_SET) < 0 ||
        !file_write_all(fd, log->pending.data, log->pending.size)) {
        close(fd);
        return -1;
    }
    log->count += log->pending.size / ENTRY;
    log->pending.size = 0;
    return fd;
}

static bool read_entry(int log, uint64_t index, struct msg_frame_chunk *out)
{
    uint8_t entry[ENTRY];
    if (file_read_at(log, entry, ENTRY, index * ENTRY) != ENTRY)
        return false;
    struct cursor cursor = cursor_over(entry, ENTRY);
    out->offset = cursor_number(&cursor, 8);
    out->size = cursor_number(&cursor, 8);
    out->kind = out->size & HOLE ? CHUNK_HOLE : CHUNK_DATA;
    out->size &= ~HOLE;
    out->digest.high = cursor_number(&cursor, 8);
    out->digest.low = cursor_number(&cursor, 8);
    return true;
}

bool chunk_log_verify(const struct chunk_log *log, int fd, const struct ranges *kept,
                      struct ranges *sound, const atomic_bool *stop)
{
    int entries = open(log->path, O_RDONLY | O_CLOEXEC);
    if (entries < 0)
        return false;
    struct msg_frame_chunk chunk;
    struct buffer scratch = {0};
    const struct basis partial = {.fd = fd, .size = INT64_MAX};
    bool known = read_entry(entries, 0, &chunk) && chunk.offset == VERSION &&
                 digest_equal(chunk.digest, log->source);
    /* The cache may still hold bytes that the disk has lost. */
    disk_drop_cache(fd, INT64_MAX);
    for (uint64_t i = 1; known && i < log->count && !*stop && read_entry(entries, i, &chunk); i++) {
        uint64_t end = chunk.offset + chunk.size;
        if (end > chunk.offset && ranges_cover(kept, chunk.offset, end) &&
            !ranges_cover(sound, chunk.offset, end) && basis_has(&partial, &chunk, &scratch))
            ranges_add(sound, chunk.offset, end);
    }
    buffer_free(&scratch);
    close(entries);
    return known;
}
