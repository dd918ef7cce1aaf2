#include "services/transfer/receiver/offer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "proto/digest.h"

#define SECOND ((int64_t)1000000000)

static enum verdict differs(const struct destination *dest, struct error *error)
{
    if (dest->job->request.overwrite)
        return VERDICT_REPLACE;
    error_set(error, FAULT_FAILED, DIFFERS_REASON);
    return VERDICT_FAILED;
}

/* Stores an odd time on the volume, and sees what is left of it. */
static int64_t measure_tick(struct destination *dest)
{
    struct folder folder;
    struct incoming probe;
    struct error error;
    struct stat status;
    char name[48];
    int64_t tick = 1;
    /* Unlike any other thread's or node's. It is used as a path, so none of it is the peer's. */
    snprintf(name, sizeof name, "%" PRIx64 " %p", dest->job->ctx->process, (void *)&probe);
    destination_init_folder(dest, &folder);
    int fd = incoming_claim(&probe, &folder, name, NULL, &error)
                 ? incoming_create(&probe, &folder, &error)
                 : -1;
    struct timespec odd[] = {{.tv_nsec = UTIME_OMIT}, {1000000001, 123456789}};
    if (fd >= 0 && futimens(fd, odd) == 0 && fstat(fd, &status) == 0) {
        while (tick < SECOND && status.st_mtim.tv_nsec % (tick * 10) == 0)
            tick *= 10;
        if (tick == SECOND && status.st_mtim.tv_sec % 2 == 0)
            tick *= 2;
    }
    if (fd >= 0)
        close(fd);
    incoming_discard(&probe, &folder, name);
    folder_free(&folder);
    return tick;
}

bool offer_has_time(struct destination *dest, const struct stat *status,
                    const struct msg_entry *entry)
{
    int64_t seconds;
    if (__builtin_sub_overflow(status->st_mtim.tv_sec, entry->mtime, &seconds) || seconds < -2 ||
        seconds > 2)
        return false;
    int64_t gap = llabs(seconds * SECOND + status->st_mtim.tv_nsec - (int64_t)entry->mtime_ns);
    if (gap && !dest->tick && !dest->job->request.dry_run)
        dest->tick = measure_tick(dest);
    int64_t tick = dest->tick;
    return !gap || (gap < tick && status->st_mtim.tv_nsec % tick == 0);
}

enum verdict offer_accept_same(struct destination *dest, const struct folder *folder, int fd,
                               const struct msg_entry *entry, struct error *error)
{
    const struct msg_job_request *request = &dest->job->request;
    const char *warning;
    struct stat status;
    if (!request->overwrite || request->dry_run ||
        (fstat(fd, &status) == 0 && incoming_is_stamped(&status, entry)))
        return VERDICT_SAME;
    if (incoming_stamp(fd, entry, &warning, error) &&
        (destination_syncs_in_batch(dest, folder) || incoming_sync(fd, error)))
        return VERDICT_SAME;
    return incoming_verdict(error);
}

static bool has_contents(int fd, const struct msg_frame_offer *offer)
{
    size_t size = offer->entry.size;
    if (size > LIMIT_CHUNK)
        return false;
    uint8_t *bytes = memory_resize(NULL, size, 1);
    bool same = file_read_at(fd, bytes, size, 0) == (ssize_t)size &&
                digest_equal(digest_of(bytes, size), offer->digest);
    free(bytes);
    return same;
}

/* A new mode or time would reach the file's other names too. Only on the native file systems, which
 * are those that can group, is another mode sure to be a difference and not the volume's way. */
static bool needs_own_inode(struct destination *dest, const struct stat *status,
                            const struct msg_entry *entry)
{
    return dest->job->request.overwrite && status->st_nlink > 1 &&
           ((dest->native && ((status->st_mode ^ entry->mode) & 0777)) ||
            !offer_has_time(dest, status, entry));
}

static enum verdict answer_for_file(struct destination *dest, struct folder *folder,
                                    const struct msg_frame_offer *offer, const struct stat *status,
                                    struct error *error)
{
    const struct msg_job_request *request = &dest->job->request;
    const struct msg_entry *entry = &offer->entry;
    if (!S_ISREG(status->st_mode) || (uint64_t)status->st_size != entry->size || request->pipe ||
        needs_own_inode(dest, status, entry))
        return differs(dest, error);
    if (!offer->has_digest && (request->checksum || !offer_has_time(dest, status, entry)))
        return VERDICT_COMPARE;
    if (!offer->has_digest && (!request->overwrite || !((status->st_mode ^ entry->mode) & 0777)))
        return VERDICT_SAME;
    int fd = folder_open_file(folder, entry->path, &(struct stat){0}, error);
    if (fd < 0)
        return differs(dest, error);
    enum verdict verdict = !offer->has_digest || has_contents(fd, offer)
                               ? offer_accept_same(dest, folder, fd, entry, error)
                               : differs(dest, error);
    close(fd);
    return verdict;
}

static bool points_to(int parent, const char *leaf, const char *link)
{
    char held[LIMIT_PATH + 1];
    ssize_t length = readlinkat(parent, leaf, held, sizeof held);
    return length == (ssize_t)strlen(link) && memcmp(held, link, strlen(link)) == 0;
}

static bool is_file_at(struct folder *folder, const char *path, const struct stat *file)
{
    const char *leaf;
    struct error ignored;
    struct stat status;
    return folder_enter(folder, path, &leaf, &ignored) >= 0 &&
           fstatat(folder->fd, leaf, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_dev == file->st_dev && status.st_ino == file->st_ino;
}

static bool look(struct folder *folder, const char *path, const char **leaf, struct stat *status,
                 struct error *error)
{
    if (folder_enter(folder, path, leaf, error) < 0)
        return false;
    while (fstatat(folder->fd, *leaf, status, AT_SYMLINK_NOFOLLOW) < 0) {
        /* The usual answer, so it is not put into words. */
        error->number = errno;
        if (errno == ENOENT)
            return false;
        if (!folder_unlock(folder))
            return error_system(error, "cannot look at the destination");
    }
    return folder_check_name(folder, *leaf, error);
}

enum verdict offer_answer(struct destination *dest, struct folder *folder, struct folder *second,
                          const struct msg_frame_offer *offer, struct error *error)
{
    const struct msg_entry *entry = &offer->entry;
    const char *leaf;
    struct stat status;
    if (dest->root < 0)
        return VERDICT_WANT;
    if (!look(folder, entry->path, &leaf, &status, error))
        return error->number == ENOENT ? VERDICT_WANT : incoming_verdict(error);
    if (S_ISDIR(status.st_mode)) {
        error_set(error, FAULT_FAILED, "a folder is in its place at the destination");
        return VERDICT_FAILED;
    }
    switch (entry->type) {
    case ENTRY_SYMLINK:
        return points_to(folder->fd, leaf, entry->target) ? VERDICT_SAME : differs(dest, error);
    case ENTRY_HARDLINK:
        if (is_file_at(second, entry->target, &status))
            return VERDICT_SAME;
        return dest->job->request.overwrite ? VERDICT_REPLACE : VERDICT_COPY;
    default:
        return answer_for_file(dest, folder, offer, &status, error);
    }
}
