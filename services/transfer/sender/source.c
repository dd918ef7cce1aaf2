#include "services/transfer/sender/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/fingerprint.h"

/* File times move in ticks: up to 10 ms, or 2 s on FAT. A write in the tick of our first look would
 * leave the fingerprint as it was, so a file that young is given time to grow old. */
#define TICK_MS 10
#define COARSE_TICK_MS 2000

void source_init(struct source *source)
{
    *source = (struct source){0};
    folder_init(&source->folder, -1);
}

static void leave_base(struct source *source)
{
    int root = source->folder.root;
    folder_free(&source->folder);
    if (root >= 0)
        close(root);
    free(source->base);
    source->base = NULL;
    folder_init(&source->folder, -1);
}

void source_free(struct source *source)
{
    leave_base(source);
    buffer_free(&source->xattrs);
}

int source_open_base(const struct origin *origin)
{
    return origin->held ? fcntl(*origin->held, F_DUPFD_CLOEXEC, 0)
                        : disk_open_for_search(origin->base);
}

/* Sets `inner` to the path beneath the origin's base. */
static bool locate(struct source *source, const struct origin *origin, const char *path,
                   char inner[2 * LIMIT_PATH + 2])
{
    stpcpy(stpcpy(inner, origin->inner), path + strlen(origin->name));
    if (source->base && strcmp(source->base, origin->base) == 0)
        return true;
    leave_base(source);
    int root = source_open_base(origin);
    if (root < 0)
        return error_system(&source->error, "cannot open %s", origin->base);
    source->base = memory_text(origin->base);
    folder_init(&source->folder, root);
    return true;
}

int source_open_path(struct source *source, const struct origin *origin, const char *path,
                     struct stat *status)
{
    char inner[2 * LIMIT_PATH + 2];
    if (!locate(source, origin, path, inner))
        return -1;
    return folder_open_file(&source->folder, inner, status, &source->error);
}

static void let_age(struct timespec changed)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t tick = changed.tv_nsec ? TICK_MS : COARSE_TICK_MS;
    if (changed.tv_sec > now.tv_sec || changed.tv_sec < now.tv_sec - 3)
        return;
    int64_t age = (now.tv_sec - changed.tv_sec) * 1000 + (now.tv_nsec - changed.tv_nsec) / 1000000;
    if (age >= 0 && age < tick)
        clock_sleep_ms(tick - age);
}

enum verdict source_open(struct source *source, struct item *item, int *fd)
{
    struct stat status;
    *fd = source_open_path(source, item->origin, item->entry.path, &status);
    if (*fd < 0)
        return VERDICT_FAILED;
    item_refresh(item, &status);
    let_age(item->changed);
    return VERDICT_DONE;
}

enum verdict source_open_as_seen(struct source *source, const struct item *item, int *fd)
{
    char inner[2 * LIMIT_PATH + 2];
    if (!locate(source, item->origin, item->entry.path, inner))
        return VERDICT_FAILED;
    *fd = folder_open_entry(&source->folder, inner, &source->error);
    if (*fd < 0)
        return VERDICT_FAILED;
    let_age(item->changed);
    return VERDICT_DONE;
}

static enum verdict changed(struct source *source)
{
    error_set(&source->error, FAULT_FAILED, "the source changed while it was being sent");
    return VERDICT_CHANGED;
}

static enum verdict unreadable(struct source *source)
{
    error_system(&source->error, "cannot read the source");
    return VERDICT_FAILED;
}

enum verdict source_check(struct source *source, const struct item *item, int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return unreadable(source);
    return digest_equal(fingerprint_of(&status), item->source) ? VERDICT_DONE : changed(source);
}

enum verdict source_read(struct source *source, const struct item *item, int fd, uint8_t *out,
                         uint64_t offset, size_t size)
{
    ssize_t got = file_read_at(fd, out, size, offset);
    if (got < 0)
        return unreadable(source);
    return (size_t)got < size ? changed(source) : source_check(source, item, fd);
}

enum verdict source_xattrs(struct source *source, int fd, struct blob *out)
{
    source->xattrs.size = 0;
    bool ok = disk_read_xattrs(fd, LIMIT_XATTRS, &source->xattrs);
    *out = (struct blob){source->xattrs.data, source->xattrs.size};
    if (!ok && errno == E2BIG)
        error_set(&source->error, FAULT_FAILED,
                  "its extended attributes are over the limit of %d KiB", LIMIT_XATTRS >> 10);
    else if (!ok)
        error_system(&source->error, "cannot read its extended attributes");
    return ok ? VERDICT_DONE : VERDICT_FAILED;
}

enum verdict source_folder_xattrs(struct source *source, const struct item *item, struct blob *out)
{
    char inner[2 * LIMIT_PATH + 2];
    int fd = locate(source, item->origin, item->entry.path, inner)
                 ? folder_enter_all(&source->folder, inner, &source->error)
                 : -1;
    return fd < 0 ? VERDICT_FAILED : source_xattrs(source, fd, out);
}
