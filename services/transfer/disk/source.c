#include "services/transfer/disk/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "lib/base/memory.h"
#include "lib/os/stat.h"

/* Not the device's number, which changes from one boot to the next. */
struct digest source_fingerprint(const struct stat *status)
{
    uint64_t facts[] = {status->st_ino,
                        (uint64_t)status->st_size,
                        (uint64_t)stat_modified(status).tv_sec,
                        (uint64_t)stat_modified(status).tv_nsec,
                        (uint64_t)stat_changed(status).tv_sec,
                        (uint64_t)stat_changed(status).tv_nsec};
    return digest_of(facts, sizeof facts);
}

bool source_size_is_wrong(int fd, const struct stat *status, struct disk_traits traits)
{
    /* Reading may use up what such a file holds, so it is not tried first. */
    if (!traits.local && !status->st_size)
        return true;
    /* On a disk, looking at the last byte would cost a seek, and looking past it costs nothing. */
    uint8_t bytes[2];
    off_t expected = !traits.local;
    ssize_t got = pread(fd, bytes, sizeof bytes, status->st_size - expected);
    return got != expected && (got >= 0 || !traits.local);
}

int source_open_scratch(const char *folder)
{
    char *path = memory_format("%s/scratch.XXXXXX", folder);
    int fd = mkstemp(path);
    if (fd >= 0)
        unlink(path);
    free(path);
    return fd;
}

static bool copy_to_end(int fd, int copy, const atomic_bool *stop, uint64_t *size,
                        struct error *error)
{
    uint8_t block[16 * SOURCE_BLOCK];
    for (*size = 0; !*stop;) {
        ssize_t got = read(fd, block, sizeof block);
        if (got <= 0)
            return !got || error_system(error, "cannot read the source");
        *size += (size_t)got;
        if (*size > SOURCE_SNAPSHOT_MAX)
            return error_fail(error, CAUSE_LIMIT,
                              "the source misstates its size, and is over the limit of 1 GiB for "
                              "such files; send it as a pipe");
        if (!file_write_all(copy, block, (size_t)got))
            return error_system(error,
                                "cannot keep a copy of the source in its node's state folder");
    }
    return error_fail(error, CAUSE_CANCELLED, "the job was stopped");
}

int source_snapshot(int fd, const char *folder, const atomic_bool *stop, uint64_t *size,
                    struct error *error)
{
    int copy = source_open_scratch(folder);
    if (copy < 0)
        error_system(error, "cannot keep a copy of the source in %s", folder);
    if (copy < 0 || copy_to_end(fd, copy, stop, size, error))
        return copy;
    close(copy);
    return -1;
}

bool source_is_zeros(const uint8_t *bytes, size_t size)
{
    return !size || (!*bytes && memcmp(bytes, bytes + 1, size - 1) == 0);
}

void source_sum(struct digest *sum, const uint8_t *bytes, size_t size, uint64_t offset)
{
    for (size_t at = 0, length; at < size; at += length) {
        length = SOURCE_BLOCK - (offset + at) % SOURCE_BLOCK;
        length = length < size - at ? length : size - at;
        if (!source_is_zeros(bytes + at, length))
            digest_add_chunk(sum, offset + at, length, digest_of(bytes + at, length));
    }
}
