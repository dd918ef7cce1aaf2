#include "services/transfer/disk/basis.h"

#include <string.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/os/disk.h"
#include "lib/os/stat.h"
#include "proto/digest.h"
#include "proto/frame.h"

/* A match tells the peer that its guess at a chunk was right. It may guess only at whole sectors in
 * place, and at large chunks elsewhere. */
#define SECTOR 512
#define SHIFTED_MIN ((uint64_t)64 << 10)

static bool read_into(const struct basis *basis, uint64_t offset, size_t size, struct buffer *out)
{
    out->size = 0;
    if (basis->fd < 0 || offset > basis->size ||
        file_read_at(basis->fd, buffer_room(out, size), size, offset) != (ssize_t)size)
        return false;
    out->size = size;
    return true;
}

static bool is_at(const struct basis *basis, const struct msg_frame_chunk *chunk, uint64_t offset,
                  struct buffer *out)
{
    return read_into(basis, offset, chunk->size, out) &&
           digest_equal(digest_of(out->data, out->size), chunk->digest);
}

bool basis_find(const struct basis *basis, const struct msg_frame_chunk *chunk, uint64_t new_size,
                struct buffer *out)
{
    bool last = chunk->offset + chunk->size == basis->size;
    if (chunk->offset % SECTOR || (chunk->size % SECTOR && !last))
        return false;
    return is_at(basis, chunk, chunk->offset, out) ||
           (new_size != basis->size && chunk->size >= SHIFTED_MIN &&
            is_at(basis, chunk, chunk->offset + basis->size - new_size, out));
}

/* A partial file may end before its last hole does. */
static bool is_blank(const struct basis *basis, const struct msg_frame_chunk *chunk,
                     struct buffer *scratch)
{
    scratch->size = 0;
    uint8_t *bytes = buffer_room(scratch, LIMIT_CHUNK);
    for (uint64_t offset = chunk->offset, stop = offset + chunk->size, size; offset < stop;
         offset += size) {
        bool hole;
        size = disk_extent(basis->fd, offset, stop, &hole) - offset;
        if (hole)
            continue;
        size = size < LIMIT_CHUNK ? size : LIMIT_CHUNK;
        ssize_t got = file_read_at(basis->fd, bytes, size, offset);
        if (got < 0 || (got && (*bytes || memcmp(bytes, bytes + 1, (size_t)got - 1) != 0)))
            return false;
    }
    return true;
}

bool basis_has(const struct basis *basis, const struct msg_frame_chunk *chunk,
               struct buffer *scratch)
{
    if (basis->fd < 0)
        return false;
    return chunk->kind == CHUNK_HOLE
               ? is_blank(basis, chunk, scratch)
               : chunk->size <= LIMIT_CHUNK && is_at(basis, chunk, chunk->offset, scratch);
}

/* Not by its change time, which moves whenever this job replaces another of its names. */
bool basis_is_unchanged(const struct basis *basis)
{
    struct stat status;
    return fstat(basis->fd, &status) == 0 && (uint64_t)status.st_size == basis->size &&
           status.st_mtime == basis->modified.tv_sec &&
           stat_modified(&status).tv_nsec == basis->modified.tv_nsec;
}
