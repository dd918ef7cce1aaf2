#include "services/transfer/receiver/offer.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/text.h"
#include "lib/os/disk.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/basis.h"
#include "services/transfer/disk/metadata.h"
#include "services/transfer/disk/ownership.h"
#include "services/transfer/disk/sidecar.h"
#include "services/transfer/receiver/entry_options.h"
#include "services/transfer/receiver/mac_attributes.h"

#define NOT_COMPARED_REASON \
    "it exists and differs, or is not compared because this node did not send it; " DIFFERS_ADVICE

/* For an entry of the folder last entered. */
static bool may_reveal(struct recv_state *state, const char *path)
{
    return destination_may_reveal(state->dest, &state->folder, path, state->folder.fd,
                                  path_leaf(path));
}

static enum verdict differs(struct recv_state *state, const struct msg_entry *entry,
                            enum change change)
{
    state->change = change;
    if (state->dest->job->request.overwrite)
        return VERDICT_REPLACE;
    return recv_state_refuse(state, VERDICT_FAILED, CAUSE_DIFFERS,
                             may_reveal(state, entry->path) ? DIFFERS_REASON : NOT_COMPARED_REASON);
}

/* After a change to an entry of the folder last entered, through `fd`. If it was the sender's own,
 * it still is. */
static enum verdict finish_update(struct recv_state *state, int fd, const char *path, bool own)
{
    if (own) {
        state->scratch.size = 0;
        destination_note_sender(state->dest, &state->folder, path, state->folder.fd,
                                path_leaf(path), &state->scratch);
        destination_store_senders(state->dest, &state->scratch);
    }
    return destination_syncs_in_batch(state->dest, &state->folder) ||
                   incoming_sync(fd, &state->error)
               ? VERDICT_SAME
               : incoming_verdict(&state->error);
}

/* What a job with --overwrite changes in a file that has the right contents. */
static enum change metadata_change(struct recv_state *state, int fd, const struct stat *status,
                                   const struct msg_entry *entry)
{
    if (!volume_has_time(&state->dest->volume, status, entry))
        return CHANGE_TIME;
    if (!destination_is_native(state->dest, &state->folder))
        return CHANGE_NONE;
    if ((status->st_mode & 01777) != metadata_mode(entry))
        return CHANGE_MODE;
    return metadata_has_xattrs(fd, entry) && ownership_matches(fd, status, entry)
               ? CHANGE_NONE
               : CHANGE_ATTRIBUTES;
}

enum verdict offer_accept_same(struct recv_state *state, int fd, const struct msg_entry *entry)
{
    const struct msg_job_request *request = &state->dest->job->request;
    const char *leaf;
    struct stat status;
    if (!request->overwrite)
        return VERDICT_SAME;
    if (folder_enter(&state->folder, entry->path, &leaf, &state->error) < 0 ||
        (fstat(fd, &status) < 0 && !error_system(&state->error, "cannot look at the destination")))
        return incoming_verdict(&state->error);
    struct msg_entry wanted = *entry;
    if (mac_attributes_need_new_file(state, fd, &wanted))
        return recv_state_refuse(state, VERDICT_CHANGED, CAUSE_CHANGED,
                                 "its attributes changed while it was being compared");
    if (request->dry_run || request->options.verbose)
        state->change = metadata_change(state, fd, &status, &wanted);
    if (request->dry_run)
        return VERDICT_SAME;
    bool changed, timely = volume_has_time(&state->dest->volume, &status, entry);
    bool own = !timely && may_reveal(state, entry->path);
    /* On a volume with coarse times, setting the time again would change nothing. */
    if (timely) {
        wanted.mtime = status.st_mtime;
        wanted.mtime_ns = (uint64_t)stat_modified(&status).tv_nsec;
    }
    if (!metadata_update(fd, &status, &wanted, metadata_mode(entry), true, &changed,
                         &state->warning, &state->error))
        return incoming_verdict(&state->error);
    return changed ? finish_update(state, fd, entry->path, own) : VERDICT_SAME;
}

/* A new mode, time or attribute would reach the file's other names too, and cannot be given to
 * another user's file. Nor may a peer open up an inbox file that it did not send. Only on a native
 * volume is another mode sure to be a difference. */
static bool needs_new_inode(struct recv_state *state, int fd, const struct stat *status,
                            const struct msg_entry *entry)
{
    bool native = destination_is_native(state->dest, &state->folder);
    bool shared = status->st_nlink > 1 || (native && status->st_uid != geteuid());
    return state->dest->job->request.overwrite && (shared || state->dest->in_inbox) &&
           (!volume_has_time(&state->dest->volume, status, entry) ||
            (native &&
             ((status->st_mode & 01777) != metadata_mode(entry) ||
              !metadata_has_xattrs(fd, entry) || !ownership_matches(fd, status, entry)))) &&
           (shared || !may_reveal(state, entry->path));
}

static bool has_contents(struct recv_state *state, int fd, const struct msg_frame_offer *offer)
{
    const struct msg_entry *entry = &offer->entry;
    return (!entry->size ||
            destination_may_reveal(state->dest, &state->folder, entry->path, fd, "")) &&
           basis_has(&(struct basis){.fd = fd, .size = entry->size},
                     &(struct msg_frame_chunk){.size = entry->size, .digest = offer->digest},
                     &state->scratch);
}

static enum verdict refuse_dataless(struct recv_state *state)
{
    errno = EDEADLK;
    folder_fail(&state->error, "cannot compare or replace the one at the destination");
    return VERDICT_FAILED;
}

static enum verdict answer_for_file(struct recv_state *state, const struct msg_frame_offer *offer,
                                    const struct stat *status)
{
    const struct msg_job_request *request = &state->dest->job->request;
    const struct msg_entry *entry = &offer->entry;
    /* Reading it would download it, and the trash could keep nothing of it. */
    if (disk_flags(status) & DISK_DATALESS)
        return (uint64_t)status->st_size == entry->size && !request->checksum && !request->pipe &&
                       !offer->has_digest && volume_has_time(&state->dest->volume, status, entry)
                   ? VERDICT_SAME
                   : refuse_dataless(state);
    if (!S_ISREG(status->st_mode) || (uint64_t)status->st_size != entry->size || request->pipe)
        return differs(state, entry, S_ISREG(status->st_mode) ? CHANGE_SIZE : CHANGE_KIND);
    bool unsure = !offer->has_digest &&
                  (request->checksum || !volume_has_time(&state->dest->volume, status, entry));
    if (unsure && entry->size && !may_reveal(state, entry->path))
        return differs(state, entry, CHANGE_NOT_COMPARED);
    if (!offer->has_digest && !request->overwrite)
        return unsure ? VERDICT_COMPARE : VERDICT_SAME;
    struct stat opened;
    int fd = folder_open_file(&state->folder, entry->path, &opened, &state->error);
    if (fd < 0 && state->error.number == EMFILE)
        return VERDICT_BUSY;
    if (fd < 0)
        return differs(state, entry, CHANGE_NONE);
    enum verdict verdict = VERDICT_COMPARE;
    struct msg_entry wanted = *entry;
    if ((uint64_t)opened.st_size != entry->size)
        verdict = differs(state, entry, CHANGE_SIZE);
    else if (mac_attributes_need_new_file(state, fd, &wanted))
        verdict = differs(state, entry, CHANGE_ATTRIBUTES);
    else if (needs_new_inode(state, fd, status, &wanted))
        verdict = differs(state, entry, metadata_change(state, fd, status, &wanted));
    else if (offer->has_digest && !has_contents(state, fd, offer))
        verdict = differs(state, entry, CHANGE_CONTENTS);
    else if (!unsure)
        verdict = offer_accept_same(state, fd, &wanted);
    close(fd);
    return verdict;
}

static enum verdict answer_for_symlink(struct recv_state *state, const struct msg_entry *entry,
                                       const struct stat *status)
{
    const struct msg_job_request *request = &state->dest->job->request;
    const char *leaf = path_leaf(entry->path);
    char held[LIMIT_PATH + 1];
    size_t length = strlen(entry->target);
    bool timely = volume_has_time(&state->dest->volume, status, entry);
    if ((!timely && !may_reveal(state, entry->path)) ||
        readlinkat(state->folder.fd, leaf, held, sizeof held) != (ssize_t)length ||
        memcmp(held, entry->target, length) != 0)
        return differs(state, entry, S_ISLNK(status->st_mode) ? CHANGE_TARGET : CHANGE_KIND);
    if (request->overwrite && !ownership_has_owner(status, entry))
        return differs(state, entry, CHANGE_ATTRIBUTES);
    if (!timely && request->overwrite)
        state->change = CHANGE_TIME;
    if (timely || !request->overwrite || request->dry_run)
        return VERDICT_SAME;
    if (status->st_nlink > 1)
        return VERDICT_REPLACE;
    metadata_set_link_time(state->folder.fd, leaf, entry);
    return finish_update(state, state->folder.fd, entry->path, true);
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

static bool look(struct folder *folder, const char *path, struct stat *status, struct error *error)
{
    const char *leaf;
    if (folder_enter(folder, path, &leaf, error) < 0)
        return false;
    while (fstatat(folder->fd, leaf, status, AT_SYMLINK_NOFOLLOW) < 0) {
        /* The usual answer, so it is not put into words. */
        if (errno == ENOENT)
            return error_because(error, CAUSE_NOT_FOUND);
        if (!folder_unlock(folder))
            return folder_fail(error, "cannot look at the destination");
    }
    return folder_check_name(folder, leaf, error);
}

/* For an entry of the folder last entered, which the job would replace. */
static enum verdict check_replaceable(struct recv_state *state, const char *path,
                                      const struct stat *status)
{
    if (disk_flags(status) & DISK_DATALESS)
        return refuse_dataless(state);
    if (disk_flags(status) & DISK_LOCKED)
        return recv_state_refuse(state, VERDICT_FAILED, CAUSE_PERMISSION,
                                 "the one at the destination is locked; unlock it in Finder's Get "
                                 "Info, or with `chflags nouchg`");
    const char *leaf;
    if (state->dest->keeps_sidecars &&
        folder_enter(&state->folder, path, &leaf, &state->error) >= 0 &&
        sidecar_is_attached(state->folder.fd, leaf, state->dest->access))
        return recv_state_refuse(
            state, VERDICT_FAILED, CAUSE_NAME_COLLISION,
            "at the destination that name holds another file's attributes; rename it");
    return VERDICT_REPLACE;
}

static enum verdict decide(struct recv_state *state, const struct msg_frame_offer *offer,
                           struct stat *status)
{
    const struct msg_entry *entry = &offer->entry;
    if (!look(&state->folder, entry->path, status, &state->error))
        return state->error.cause == CAUSE_NOT_FOUND ? VERDICT_WANT
                                                     : incoming_verdict(&state->error);
    if (S_ISDIR(status->st_mode) != (entry->type == ENTRY_FOLDER))
        return recv_state_refuse(state, VERDICT_FAILED, CAUSE_WRONG_TYPE,
                                 S_ISDIR(status->st_mode)
                                     ? "a folder is in its place at the destination"
                                     : "a file or a link is in its place at the destination");
    if (entry_options_keeps_newer(state, entry, status))
        return recv_state_refuse(state, VERDICT_NEWER, CAUSE_OTHER,
                                 "it is newer at the destination");
    switch (entry->type) {
    case ENTRY_FOLDER:
        if (state->dest->job->request.overwrite &&
            destination_is_native(state->dest, &state->folder) &&
            (status->st_mode & 01777) != metadata_mode(entry))
            state->change = CHANGE_MODE;
        return VERDICT_SAME;
    case ENTRY_SYMLINK:
        return answer_for_symlink(state, entry, status);
    case ENTRY_HARDLINK:
        if (is_file_at(&state->link_folder, entry->target, status))
            return VERDICT_SAME;
        state->change = CHANGE_HARDLINK;
        return state->dest->job->request.overwrite ? VERDICT_REPLACE : VERDICT_COPY;
    default:
        return answer_for_file(state, offer, status);
    }
}

/* The length of the first `depth` names of the path. */
static size_t prefix_length(const char *path, size_t depth)
{
    size_t length = 0;
    for (size_t i = 0; i < depth && path[length]; i++)
        length += 1 + strcspn(path + length + 1, "/");
    return length;
}

/* For a dry run: fails as making the entry would, and the folders of its path from `depth` on. */
static bool check_makeable(struct recv_state *state, struct volume *volume,
                           const struct msg_entry *entry, size_t depth)
{
    char path[LIMIT_PATH + 1];
    for (size_t last = path_depth(entry->path); !volume->exact && depth <= last; depth++) {
        text_copy(path, prefix_length(entry->path, depth) + 1, entry->path);
        if (volume_check_path(volume, path_leaf(path), &state->error) &&
            (!volume_merges_case(volume) ||
             name_collision_plan(&state->dest->history.names, path) ||
             name_collision_refuse(path_leaf(path), &state->error)))
            continue;
        if (depth < last || entry->type == ENTRY_FOLDER)
            state->folder.blocked = (unsigned)depth + 1;
        return false;
    }
    return entry->type != ENTRY_SYMLINK || volume_has_symlinks(volume) ||
           error_fail(&state->error, CAUSE_OTHER,
                      "cannot make the link at the destination: its file system has none");
}

/* For a dry run: fails as writing would, in the deepest folder of the path that exists. A real run
 * unlocks a folder of its own user's. */
static bool check_writable(struct recv_state *state, const struct msg_entry *entry)
{
    struct folder *folder = &state->folder;
    char existing[LIMIT_PATH + 1];
    size_t depth = folder->fd >= 0 ? path_depth(entry->path) : folder->blocked - 1;
    text_copy(existing, prefix_length(entry->path, depth - 1) + 1, entry->path);
    struct stat status;
    int fd = folder_enter_all(folder, existing, &state->error);
    if (fd < 0)
        return false;
    if (faccessat(fd, ".", W_OK | X_OK, 0) < 0 &&
        !(errno == EACCES && *existing && fstat(fd, &status) == 0 && status.st_uid == geteuid()))
        return error_system(&state->error, "cannot create it at the destination");
    return folder->exact || check_makeable(state, folder_volume(folder), entry, depth);
}

enum verdict offer_answer(struct recv_state *state, const struct msg_frame_offer *offer)
{
    struct destination *dest = state->dest;
    const struct msg_entry *entry = &offer->entry;
    if (dest->root < 0)
        return check_makeable(state, &dest->volume, entry, 1) ? VERDICT_WANT : VERDICT_FAILED;
    struct stat status = {0};
    enum verdict verdict = decide(state, offer, &status);
    if (verdict == VERDICT_REPLACE)
        verdict = check_replaceable(state, entry->path, &status);
    /* All that the folder holds fails for the same cause, which is then told once. */
    if (verdict == VERDICT_FAILED && entry->type == ENTRY_FOLDER && !state->folder.blocked)
        state->folder.blocked = (unsigned)path_depth(entry->path) + 1;
    if (verdict != VERDICT_WANT && verdict != VERDICT_REPLACE)
        return verdict;
    bool ok =
        dest->job->request.dry_run
            ? check_writable(state, entry)
            : state->folder.fd < 0 ||
                  folder_check_new_name(&state->folder, path_leaf(entry->path), &state->error);
    return ok ? verdict : incoming_verdict(&state->error);
}
