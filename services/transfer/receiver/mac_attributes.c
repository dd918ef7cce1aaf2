#include "services/transfer/receiver/mac_attributes.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/xattrs.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "services/transfer/disk/apple_double.h"
#include "services/transfer/disk/metadata.h"
#include "services/transfer/disk/sidecar.h"

#define GATHERED_MAX ((uint64_t)4 * LIMIT_MAC_XATTRS) /* by all streams together */
#define SURE_TO_FIT 2048                              /* half of what ext4 has for a file */

static _Atomic uint64_t reserved;

static void drop_gathered(struct gathered *gathered)
{
    reserved -= gathered->reserved;
    buffer_free(&gathered->list);
    *gathered = (struct gathered){0};
}

void mac_attributes_add(struct recv_state *state, const struct msg_frame_attributes *piece,
                        struct blob data)
{
    struct gathered *gathered = &state->gathered;
    if (!piece->offset) {
        drop_gathered(gathered);
        gathered->reserved = piece->total;
        if (atomic_fetch_add(&reserved, piece->total) + piece->total > GATHERED_MAX) {
            drop_gathered(gathered);
            gathered->verdict = VERDICT_BUSY;
        }
    }
    if (gathered->verdict)
        return;
    if (piece->offset == gathered->list.size && piece->offset + data.size <= gathered->reserved &&
        digest_equal(digest_of(data.data, data.size), piece->digest))
        buffer_add(&gathered->list, data.data, data.size);
    else
        gathered->verdict = VERDICT_CORRUPT;
}

enum verdict mac_attributes_take(struct recv_state *state, struct msg_entry *entry)
{
    const struct gathered *gathered = &state->gathered;
    if (gathered->verdict == VERDICT_BUSY)
        return recv_state_refuse(state, VERDICT_BUSY, CAUSE_LOCKED,
                                 "the destination is busy with other files' resource forks");
    if (gathered->verdict || !gathered->reserved || gathered->list.size != gathered->reserved)
        return recv_state_refuse(state, VERDICT_CORRUPT, CAUSE_CORRUPT,
                                 "its attributes kept arriving corrupt; check the wire");
    entry->xattrs = xattrs_of(&gathered->list);
    return VERDICT_DONE;
}

void mac_attributes_end(struct recv_state *state)
{
    if (state->gathered.reserved || state->gathered.verdict)
        drop_gathered(&state->gathered);
    if (state->sidecar)
        commit_discard(state->sidecar, &state->folder);
    state->sidecar = NULL;
}

/* Enters the folder that holds `path`. */
static enum sidecar_state read_sidecar(struct recv_state *state, const char *path,
                                       struct buffer *list)
{
    const char *leaf;
    if (folder_enter(&state->folder, path, &leaf, &state->error) < 0)
        return SIDECAR_UNREADABLE;
    enum sidecar_state found = sidecar_read(state->folder.fd, leaf, state->dest->access, list);
    if (found == SIDECAR_UNREADABLE)
        error_system(&state->error, "cannot read '" SIDECAR_PREFIX "%s' at the destination", leaf);
    return found;
}

static bool write_new(struct recv_state *state, const struct msg_entry *entry, const char *path,
                      struct blob bytes, bool replace)
{
    struct destination *dest = state->dest;
    struct error *error = &state->error, later;
    struct incoming incoming;
    destination_journal(dest);
    if (!path_check(path, error) ||
        !incoming_lock(&incoming, &state->folder, path, &dest->owner, error))
        return false;
    bool batch_sync = destination_syncs_in_batch(dest, &state->folder);
    int folder = destination_is_native(dest, &state->folder) ? -1 : state->folder.fd;
    struct msg_entry time = {
        .mtime = entry->mtime, .mtime_ns = entry->mtime_ns, .owner = entry->owner};
    int fd = incoming_create(&incoming, &state->folder, error);
    bool ok = fd >= 0 && incoming_write(fd, bytes, 0, false, 0, error) &&
              metadata_set(fd, &time, (entry->mode & 0666) | S_IRUSR, &state->warning, error) &&
              (batch_sync ? incoming_write_out(fd, error) : incoming_sync(fd, error));
    if (fd < 0 || !incoming_close(&incoming, fd, folder, ok ? error : &later) || !ok) {
        incoming_discard(&incoming, &state->folder, path);
        return false;
    }
    state->sidecar = commit_new(&incoming, path, 0, state->replies, NULL);
    state->sidecar->sidecar = true;
    state->sidecar->batch_sync = batch_sync;
    state->sidecar->replace = replace;
    return true;
}

/* The sidecar at `path` is there already, and holds `old`. A file's is replaced with the file even
 * if it is the same, so that the two go to the trash together. */
static bool write_over(struct recv_state *state, const struct msg_entry *entry, const char *path,
                       struct blob bytes, struct blob old)
{
    struct folder *folder = &state->folder;
    const char *name = path_leaf(path);
    bool overwrite = state->dest->job->request.overwrite, is_folder = entry->type == ENTRY_FOLDER;
    if (!folder_check_name(folder, name, &state->error))
        return false;
    if ((is_folder || !overwrite) && metadata_same_xattrs(old, entry->xattrs) &&
        destination_may_reveal(state->dest, folder, path, folder->fd, name))
        return true;
    if (overwrite)
        return write_new(state, entry, path, bytes, true);
    if (is_folder)
        state->warning = "it keeps the attributes that it had; pass --overwrite to replace them, "
                         "and every file that differs too, " OVERWRITE_WARNING;
    return is_folder || error_fail(&state->error, CAUSE_DIFFERS,
                                   "'%s' holds other attributes for it; pass --overwrite to "
                                   "replace them, " OVERWRITE_WARNING,
                                   name);
}

bool mac_attributes_write_sidecar(struct recv_state *state, const struct msg_entry *entry)
{
    struct buffer bytes = {0}, old = {0};
    char *path = sidecar_path(entry->path);
    enum sidecar_state found = read_sidecar(state, entry->path, &old);
    bool ok = false;
    if (!apple_double_encode(entry->xattrs, &bytes))
        error_fail(&state->error, CAUSE_LIMIT,
                   "they are too many, or have a name that is too long");
    else if (found == SIDECAR_FOREIGN)
        error_fail(&state->error, CAUSE_WRONG_TYPE, "'%s' is something else; move it away",
                   path_leaf(path));
    else if (found == SIDECAR_FOUND)
        ok = write_over(state, entry, path, xattrs_of(&bytes), xattrs_of(&old));
    else if (found == SIDECAR_ABSENT)
        ok = write_new(state, entry, path, xattrs_of(&bytes), false);
    free(path);
    buffer_free(&bytes);
    buffer_free(&old);
    return ok || error_wrap(&state->error, "cannot keep its attributes beside it");
}

static bool has_fork(struct blob list)
{
    return xattrs_find(list, XATTRS_FORK).size > 0;
}

/* A fork goes where Macs and Samba look for it. A sidecar that is there must be brought up to date,
 * or it would stand for the new file's. */
bool mac_attributes_need_sidecar(struct recv_state *state, const struct msg_entry *entry)
{
    if (!state->dest->keeps_sidecars)
        return false;
    if (has_fork(entry->xattrs) || entry->xattrs.size > LIMIT_XATTRS)
        return true;
    enum sidecar_state found = read_sidecar(state, entry->path, NULL);
    return found == SIDECAR_FOUND || found == SIDECAR_UNREADABLE;
}

bool mac_attributes_were_refused(struct recv_state *state, int fd, const struct msg_entry *entry)
{
    if (!state->dest->keeps_sidecars || !state->warning || metadata_holds_xattrs(fd, entry->xattrs))
        return false;
    state->warning = NULL;
    return true;
}

/* A resource fork may be all that a file has, so a Mac that cannot keep one fails the file. */
static bool check_fork(struct recv_state *state, int fd, const struct msg_entry *entry)
{
    if (!state->warning || !disk_is_mac() || !has_fork(entry->xattrs))
        return true;
    struct disk_xattrs found = {0};
    disk_read_xattrs(fd, LIMIT_MAC_XATTRS, &found);
    bool kept = xattrs_equal(xattrs_find(xattrs_of(&found.values), XATTRS_FORK),
                             xattrs_find(entry->xattrs, XATTRS_FORK));
    buffer_free(&found.values);
    return kept ||
           error_fail(&state->error, CAUSE_IO, "the destination could not keep its resource fork");
}

bool mac_attributes_set(struct recv_state *state, int fd, const struct msg_entry *entry)
{
    struct msg_entry own = *entry;
    bool aside = mac_attributes_need_sidecar(state, entry);
    if (aside)
        own.xattrs.size = 0;
    if (!metadata_set(fd, &own, metadata_mode(entry), &state->warning, &state->error))
        return false;
    return aside || mac_attributes_were_refused(state, fd, entry)
               ? mac_attributes_write_sidecar(state, entry)
               : check_fork(state, fd, entry);
}

/* For the sidecar of `owner`, which is an entry of `folder`. */
static bool may_reveal_sidecar(struct recv_state *state, const struct folder *folder,
                               const char *owner)
{
    char *path = sidecar_path(owner);
    bool may = destination_may_reveal(state->dest, folder, path, folder->fd, path_leaf(path));
    free(path);
    return may;
}

/* A sidecar belongs to a name, so each name of a file needs one. */
bool mac_attributes_link(struct recv_state *state, const struct msg_entry *entry)
{
    if (!state->dest->keeps_sidecars)
        return true;
    struct buffer list = {0};
    enum sidecar_state found =
        sidecar_read(state->link_folder.fd, path_leaf(entry->target), state->dest->access, &list);
    struct msg_entry own = *entry;
    own.xattrs = xattrs_of(&list);
    bool ok =
        found != SIDECAR_UNREADABLE &&
        (found != SIDECAR_FOUND || may_reveal_sidecar(state, &state->link_folder, entry->target)) &&
        ((found != SIDECAR_FOUND && !mac_attributes_need_sidecar(state, &own)) ||
         mac_attributes_write_sidecar(state, &own));
    buffer_free(&list);
    return ok;
}

/* A sidecar has its owner's mode and time, so those cannot change in place either. */
static bool has_mode_and_time(struct recv_state *state, int fd, const struct msg_entry *entry)
{
    struct stat status;
    return fstat(fd, &status) == 0 && volume_has_time(&state->dest->volume, &status, entry) &&
           (!destination_is_native(state->dest, &state->folder) ||
            (status.st_mode & 01777) == metadata_mode(entry));
}

bool mac_attributes_need_new_file(struct recv_state *state, int fd, struct msg_entry *entry)
{
    const struct destination *dest = state->dest;
    if (!dest->job->request.overwrite || !(dest->keeps_sidecars || disk_is_mac()) ||
        (!entry->xattrs_known && !entry->xattrs.size))
        return false;
    struct buffer list = {0};
    struct disk_xattrs own = {0};
    bool readable = disk_read_xattrs(fd, LIMIT_MAC_XATTRS, &own);
    bool aside = dest->keeps_sidecars && read_sidecar(state, entry->path, &list) == SIDECAR_FOUND;
    sidecar_merge(&list, xattrs_of(&own.values));
    /* A fork is contents, so no peer may test a guess at another's. */
    bool comparable =
        aside ? may_reveal_sidecar(state, &state->folder, entry->path)
              : !has_fork(xattrs_of(&list)) ||
                    destination_may_reveal(state->dest, &state->folder, entry->path, fd, "");
    bool same = comparable && !own.over_limit &&
                metadata_same_xattrs(xattrs_of(&list), entry->xattrs) &&
                (!aside || has_mode_and_time(state, fd, entry));
    bool in_place = !aside && !own.over_limit && !has_fork(xattrs_of(&list)) &&
                    !has_fork(entry->xattrs) &&
                    (disk_is_mac() || (readable && entry->xattrs.size <= SURE_TO_FIT));
    if (same) {
        entry->xattrs.size = 0;
        entry->xattrs_known = false;
    }
    buffer_free(&list);
    buffer_free(&own.values);
    return !same && !in_place;
}
