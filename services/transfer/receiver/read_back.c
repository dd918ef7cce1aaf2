#include "services/transfer/receiver/read_back.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/os/disk_cache.h"
#include "services/transfer/disk/source.h"

/* A direct read has no read-ahead, so each must be long enough to keep a drive busy. */
#define READ_SIZE ((size_t)4 << 20)

static uint8_t *aligned_memory(struct read_back *read_back)
{
    if (!read_back->memory)
        read_back->memory = memory_resize(NULL, READ_SIZE + DISK_CACHE_ALIGN, 1);
    uint8_t *memory = read_back->memory;
    return memory + (DISK_CACHE_ALIGN - (uintptr_t)memory % DISK_CACHE_ALIGN);
}

/* It has its final mode already, which may keep even its owner out. */
static int open_temporary(int folder, const char *name)
{
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, fd = openat(folder, name, flags);
    struct stat status;
    if (fd >= 0 || errno != EACCES || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(folder, name, (status.st_mode & 07777) | S_IRUSR, AT_SYMLINK_NOFOLLOW) < 0)
        return fd;
    fd = openat(folder, name, flags);
    if (fd >= 0 && (fchmod(fd, status.st_mode & 07777) < 0 || !disk_sync(fd))) {
        close(fd);
        return -1;
    }
    return fd;
}

/* Returns how much of it was read; 0 only at the file's end. */
static ssize_t read_piece(int fd, bool *direct, uint8_t *out, uint64_t offset, uint64_t end)
{
    size_t size = end - offset < READ_SIZE ? end - offset : READ_SIZE;
    size_t whole = (size + DISK_CACHE_ALIGN - 1) / DISK_CACHE_ALIGN * DISK_CACHE_ALIGN;
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, out + done, whole - done, (off_t)(offset + done));
        if (got < 0 && errno == EINVAL && *direct) {
            *direct = false;
            disk_cache_bypass(fd, false);
            continue;
        }
        if (got <= 0)
            return got < 0 ? -1 : (ssize_t)done;
        done += (size_t)got;
    }
    return (ssize_t)size;
}

/* Of a file that is shorter than `size`, the sum leaves out what is missing. */
static bool sum_file(struct read_back *read_back, int fd, uint64_t size, struct digest *sum)
{
    if (!disk_cache_forget(fd))
        return false;
    bool direct = disk_cache_bypass(fd, true);
    uint8_t *bytes = aligned_memory(read_back);
    for (uint64_t offset = 0, end = 0; offset < size; read_back->tick(read_back->context)) {
        bool hole = false;
        /* Finding where a run of data ends can take as long as the run is. */
        if (offset >= end) {
            end = size > READ_SIZE ? disk_extent(fd, offset, size, &hole) : size;
            end -= end % DISK_CACHE_ALIGN;
        }
        if (hole && end > offset) {
            offset = end;
            continue;
        }
        ssize_t got = read_piece(fd, &direct, bytes, offset, size);
        if (got <= 0)
            return !got;
        source_sum(sum, bytes, (size_t)got, offset);
        offset += (size_t)got;
    }
    if (!direct)
        disk_drop_cache(fd, size);
    return true;
}

enum verdict read_back_check(struct read_back *read_back, struct folder *folder, const char *path,
                             const struct incoming *incoming,
                             const struct read_back_expected *expected, struct error *error)
{
    const char *leaf;
    if (folder_enter(folder, path, &leaf, error) < 0)
        return incoming_verdict(error);
    struct stat status;
    struct digest sum = {0};
    int fd = open_temporary(folder->fd, incoming->temporary.name);
    bool read = fd >= 0 && fstat(fd, &status) == 0 && sum_file(read_back, fd, expected->size, &sum);
    if (!read)
        error_system(error, "cannot read the copy back");
    if (fd >= 0)
        close(fd);
    if (!read)
        return error->number == EIO || error->number == ENOENT ? VERDICT_CHANGED : VERDICT_FAILED;
    if ((uint64_t)status.st_size == expected->size && digest_equal(sum, expected->sum))
        return VERDICT_DONE;
    log_warn("%s: the copy that was read back differs from the source", path);
    error_fail(error, CAUSE_CORRUPT,
               "the copy kept reading back different from what was written; check that drive and "
               "its cable");
    return VERDICT_CHANGED;
}

void read_back_free(struct read_back *read_back)
{
    free(read_back->memory);
}
