#include "services/transfer/manifest/manifest.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/source.h"
#include "services/transfer/job/job_events.h"
#include "services/transfer/manifest/hash.h"
#include "services/transfer/manifest/manifest_file.h"

struct manifest {
    struct job *job;
    struct manifest_hasher *pipe;

    pthread_mutex_t lock; /* guards the rest; no other lock is taken under it */
    FILE *lines;
    FILE *received; /* for each entry of a `get`, a struct received and its path */
};

struct received {
    struct stat status; /* when it arrived */
    size_t length;
};

/* A manifest_hasher is a hasher of the one kind that the receipt has. */
struct manifest_hasher *manifest_hash_begin(const struct manifest *manifest)
{
    if (!manifest)
        return NULL;
    enum hash_kind kind = manifest->job->request.receipt_sha256 ? HASH_SHA256 : HASH_XXH128;
    return (struct manifest_hasher *)hash_begin(1U << kind);
}

void manifest_hash_add(struct manifest_hasher *hasher, const void *bytes, size_t size)
{
    if (hasher)
        hash_add((struct hasher *)hasher, bytes, size);
}

struct manifest_hash manifest_hash_end(struct manifest_hasher *hasher)
{
    struct manifest_hash hash = {0};
    if (hasher)
        hash_end((struct hasher *)hasher, hash.bytes);
    return hash;
}

static FILE *open_scratch(const struct job *job)
{
    int fd = source_open_scratch(job->ctx->home->state);
    return fd < 0 ? NULL : fdopen(fd, "w+");
}

struct manifest *manifest_open(struct job *job, struct error *error)
{
    if (!manifest_file_check(job->request.receipt, error))
        return NULL;
    job->request.checksum = true;
    struct manifest *manifest = memory_zeroed(sizeof *manifest);
    manifest->job = job;
    manifest->pipe = manifest_hash_begin(manifest);
    pthread_mutex_init(&manifest->lock, NULL);
    manifest->lines = open_scratch(job);
    manifest->received = manifest->lines ? open_scratch(job) : NULL;
    if (manifest->received)
        return manifest;
    error_system(error, "cannot gather the receipt in %s", job->ctx->home->state);
    manifest_free(manifest);
    return NULL;
}

void manifest_free(struct manifest *manifest)
{
    if (!manifest)
        return;
    if (manifest->lines)
        fclose(manifest->lines);
    if (manifest->received)
        fclose(manifest->received);
    manifest_hash_end(manifest->pipe);
    free(manifest);
}

void manifest_add_sent(struct manifest *manifest, const char *path, struct manifest_hash hash)
{
    if (!manifest)
        return;
    char hex[2 * sizeof hash.bytes + 1];
    text_hex(hex, hash.bytes, manifest->job->request.receipt_sha256 ? 32 : 16);
    pthread_mutex_lock(&manifest->lock);
    manifest_file_add_line(manifest->lines, hex, path);
    pthread_mutex_unlock(&manifest->lock);
}

static int open_destination(const struct manifest *manifest)
{
    return disk_open_for_search(manifest->job->destination.paths.items[0]);
}

void manifest_add_received(struct manifest *manifest, const char *path)
{
    if (!manifest || manifest->job->destination.kind != ENDPOINT_FILES)
        return;
    /* If it cannot be seen now, the status stays zero, and it will count as changed. */
    struct received record = {.length = strlen(path)};
    int root = open_destination(manifest);
    if (root >= 0) {
        fstatat(root, path, &record.status, AT_SYMLINK_NOFOLLOW);
        close(root);
    }
    if (record.status.st_mode && !S_ISREG(record.status.st_mode))
        return;
    pthread_mutex_lock(&manifest->lock);
    fwrite(&record, sizeof record, 1, manifest->received);
    fwrite(path, 1, record.length, manifest->received);
    pthread_mutex_unlock(&manifest->lock);
}

void manifest_feed_pipe(struct manifest *manifest, const void *bytes, size_t size)
{
    if (manifest)
        manifest_hash_add(manifest->pipe, bytes, size);
}

static void empty(FILE *file)
{
    if (fseek(file, 0, SEEK_SET) == 0)
        (void)!ftruncate(fileno(file), 0);
}

void manifest_reset(struct manifest *manifest)
{
    if (!manifest)
        return;
    empty(manifest->lines);
    empty(manifest->received);
}

static bool is_same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* A later hard link moves the change time. Network and FUSE file systems may round a time only once
 * it has left their cache. */
static bool is_as_received(int fd, const struct stat *then)
{
    struct stat now;
    if (fstat(fd, &now) < 0 || now.st_size != then->st_size)
        return false;
    if (!disk_traits(fd).local)
        return llabs(now.st_mtime - then->st_mtime) <= 2;
    return now.st_ino == then->st_ino && is_same_time(stat_modified(&now), stat_modified(then)) &&
           (now.st_nlink > 1 || is_same_time(stat_changed(&now), stat_changed(then)));
}

static bool list_file(struct manifest *manifest, struct folder *folder, const char *path,
                      const struct stat *then, struct error *error)
{
    int fd = folder_open_file(folder, path, &(struct stat){0}, error);
    if (fd < 0)
        return false;
    uint8_t block[16 * SOURCE_BLOCK];
    struct manifest_hasher *hasher = manifest_hash_begin(manifest);
    ssize_t got;
    while ((got = read(fd, block, sizeof block)) > 0 && !manifest->job->stopped)
        manifest_hash_add(hasher, block, (size_t)got);
    bool ok = (!got || error_system(error, "cannot read it at the destination")) &&
              (is_as_received(fd, then) ||
               error_fail(error, CAUSE_CHANGED, "it has changed since it arrived"));
    struct manifest_hash hash = manifest_hash_end(hasher);
    if (ok)
        manifest_add_sent(manifest, path, hash);
    close(fd);
    return ok;
}

static bool list_received(struct manifest *manifest, struct error *error)
{
    FILE *list = manifest->received;
    if (fflush(list) != 0 || ferror(list) || fseek(list, 0, SEEK_SET) != 0)
        return error_system(error, "cannot keep the list of files for the receipt");
    struct folder folder;
    struct received record;
    char path[LIMIT_PATH + 1];
    bool ok = true;
    folder_init(&folder, open_destination(manifest));
    while (!manifest->job->stopped && fread(&record, sizeof record, 1, list) == 1 &&
           record.length <= LIMIT_PATH && fread(path, 1, record.length, list) == record.length) {
        path[record.length] = '\0';
        if (!list_file(manifest, &folder, path, &record.status, error))
            ok = error_wrap(error, "the receipt leaves out %.300s", path);
    }
    folder_free(&folder);
    if (folder.root >= 0)
        close(folder.root);
    return ok;
}

/* The receipt of a job in which something failed lists less than an earlier one may, so that one is
 * kept. If it lists nothing, it is not written. */
static bool publish(struct manifest *manifest, bool complete, struct error *error)
{
    struct job *job = manifest->job;
    struct manifest_file file = {.path = job->request.receipt,
                                 .job = job->request.id,
                                 .mode = job->request.mode ? (unsigned)job->request.mode
                                                           : 0666 & ~job->ctx->umask,
                                 .keep_earlier = !complete};
    if (!complete && !ftell(manifest->lines) && access(file.path, F_OK) == 0)
        return true;
    /* Checked again, because the job itself may have put a file there. */
    if (!manifest_file_check(file.path, error) ||
        !manifest_file_publish(&file, manifest->lines, error))
        return false;
    if (file.kept_as) {
        char *reason =
            memory_format("not every file arrived, so the earlier receipt is kept as %s.%u",
                          file.path, file.kept_as);
        job_events_tell(job, &(struct msg_job_note){.kind = job_note_kind_name(NOTE_WARNING),
                                                    .reason = reason});
        free(reason);
    }
    return true;
}

bool manifest_write(struct manifest *manifest, struct error *error)
{
    if (!manifest || manifest->job->request.dry_run)
        return true;
    struct job *job = manifest->job;
    if (job->request.pipe && !job->tally.failed) {
        const char *name = *job->request.name ? job->request.name : path_leaf(job->request.remote);
        manifest_add_sent(manifest, name, manifest_hash_end(manifest->pipe));
        manifest->pipe = NULL;
    }
    struct error left_out;
    bool listed = job->destination.kind != ENDPOINT_FILES || list_received(manifest, &left_out);
    if (job_is_stopped(job, error) || !publish(manifest, listed && !job->tally.failed, error))
        return false;
    if (!listed)
        *error = left_out;
    return listed;
}
