#include "services/transfer/disk/contents.h"

#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "services/transfer/disk/source.h"

/* Chunks of zeros add nothing, so holes need not be read. */
bool contents_digest(int fd, const struct stat *status, const atomic_bool *stop,
                     struct buffer *scratch, struct digest *out)
{
    uint64_t size = (uint64_t)status->st_size, offset = 0;
    bool sparse = (uint64_t)status->st_blocks * 512 < size;
    uint8_t *bytes = buffer_room(scratch, LIMIT_CHUNK);
    *out = (struct digest){.low = size};
    while (offset < size && !*stop) {
        bool hole = false;
        uint64_t end = sparse ? disk_extent(fd, offset, size, &hole) : size;
        if (hole && end - offset >= LIMIT_CHUNK) {
            offset = end - end % LIMIT_CHUNK;
            continue;
        }
        size_t length = size - offset < LIMIT_CHUNK ? size - offset : LIMIT_CHUNK;
        if (file_read_at(fd, bytes, length, offset) != (ssize_t)length)
            return false;
        if (!source_is_zeros(bytes, length))
            digest_add_chunk(out, offset, length, digest_of(bytes, length));
        offset += length;
    }
    struct stat after;
    return offset == size && fstat(fd, &after) == 0 &&
           digest_equal(source_fingerprint(&after), source_fingerprint(status));
}
