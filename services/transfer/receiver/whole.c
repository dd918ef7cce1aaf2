#include "services/transfer/receiver/whole.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "services/transfer/disk/tmpfile.h"
#include "services/transfer/receiver/examine.h"

static enum verdict receive_folder(struct workbench *bench, const struct msg_entry *entry)
{
    struct folder *folder = &bench->folder;
    struct stat status;
    int fd = folder_enter_all(folder, entry->path, &bench->error);
    if (fd < 0)
        return incoming_verdict(&bench->error);
    if (fstat(fd, &status) < 0 || (incoming_is_stamped(&status, entry) && !entry->xattrs.size))
        return VERDICT_DONE;
    /* Attributes can be set only on what its owner may write. */
    errno = EACCES;
    if (entry->xattrs.size)
        folder_unlock(folder);
    if (incoming_stamp(fd, entry, &bench->warning, &bench->error) &&
        (target_groups(bench->target, folder) || incoming_sync(fd, &bench->error)))
        return VERDICT_DONE;
    return incoming_verdict(&bench->error);
}

static bool write_file(struct workbench *bench, struct incoming *incoming,
                       const struct msg_entry *entry, struct blob data, bool grouped)
{
    struct error *error = &bench->error;
    int fd = incoming_create(incoming, &bench->folder, error);
    if (fd < 0)
        return false;
    bool ok = incoming_write(fd, data, 0, entry->sparse, error) &&
              (!entry->sparse || incoming_set_length(fd, data.size, error)) &&
              incoming_stamp(fd, entry, &bench->warning, error) &&
              (grouped || incoming_sync(fd, error));
    if (close(fd) < 0 && ok)
        return error_system(error, "cannot write it at the destination");
    return ok;
}

/* The twin may have arrived long ago, and been replaced since. */
static bool link_file(struct workbench *bench, struct folder *second, struct incoming *incoming,
                      const struct msg_entry *entry)
{
    const char *twin;
    struct stat status;
    return folder_enter(second, entry->target, &twin, &bench->error) >= 0 &&
           fstatat(second->fd, twin, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) && (uint64_t)status.st_size == entry->size &&
           examine_has_time(bench->target, &status, entry) &&
           incoming_hardlink(incoming, &bench->folder, second->fd, twin, &bench->error);
}

/* Only in a new folder: elsewhere, taking the temporary name clears away what a crash left. */
static bool try_nameless(struct workbench *bench, const struct msg_frame_whole *whole,
                         struct blob data)
{
    const struct msg_entry *entry = &whole->entry;
    const char *leaf;
    if (!whole->fresh || whole->replace || entry->type != ENTRY_FILE ||
        !bench->target->can_be_nameless ||
        folder_enter(&bench->folder, entry->path, &leaf, &bench->error) < 0 ||
        !target_groups(bench->target, &bench->folder))
        return false;
    int fd = tmpfile_write(&bench->folder, entry, data);
    if (fd < 0)
        return false;
    struct commit *commit =
        commit_new(&(struct incoming){0}, entry->path, whole->id, bench->outbox, NULL);
    commit->fd = fd;
    commit->grouped = commit->nameless = true;
    TAILQ_INSERT_TAIL(&bench->commits, commit, link);
    return true;
}

enum verdict whole_receive(struct workbench *bench, struct folder *second,
                           const struct msg_frame_whole *whole, struct blob data)
{
    struct target *target = bench->target;
    const struct msg_entry *entry = &whole->entry;
    if (entry->type == ENTRY_FOLDER)
        return receive_folder(bench, entry);
    target_mark(target);
    if (try_nameless(bench, whole, data))
        return VERDICT_PENDING;
    struct incoming incoming;
    if (!incoming_claim(&incoming, &bench->folder, entry->path, &target->claimant, &bench->error))
        return incoming_verdict(&bench->error);
    bool grouped = target_groups(target, &bench->folder);
    bool made = entry->type == ENTRY_FILE ? write_file(bench, &incoming, entry, data, grouped)
                : entry->type == ENTRY_SYMLINK
                    ? incoming_symlink(&incoming, &bench->folder, entry, &bench->error)
                    : link_file(bench, second, &incoming, entry);
    if (!made) {
        incoming_discard(&incoming, &bench->folder, entry->path);
        /* Not every file system has hard links, and none has them across volumes. */
        return entry->type == ENTRY_HARDLINK ? VERDICT_COPY : incoming_verdict(&bench->error);
    }
    struct commit *commit =
        commit_new(&incoming, entry->path, whole->id, bench->outbox, bench->warning);
    commit->grouped = grouped;
    commit->replace = whole->replace && target->job->request.overwrite;
    TAILQ_INSERT_TAIL(&bench->commits, commit, link);
    return VERDICT_PENDING;
}
