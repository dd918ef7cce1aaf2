#include "services/transfer/sender/item.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/os/stat.h"

static struct item *allocate(const char *path, const char *second, size_t extra)
{
    size_t cost = sizeof(struct item) + strlen(path) + strlen(second) + 2;
    struct item *item = memory_zeroed(cost);
    char *after = stpcpy(item->text, path) + 1;
    stpcpy(after, second);
    item->entry.path = item->text;
    item->entry.target = after;
    item->cost = cost + extra;
    return item;
}

struct item *item_new(enum entry_type type, const char *path, const char *target,
                      const struct stat *status)
{
    struct item *item = allocate(path, target, 0);
    item->entry.type = type;
    item->step = type == ENTRY_FOLDER ? STEP_WHOLE : STEP_OFFER;
    if (status)
        item_refresh(item, status);
    return item;
}

struct item *item_new_note(const struct msg_job_note *note)
{
    struct item *item = allocate(note->path, note->reason ? note->reason : "", sizeof *note);
    if (strlen(item->text) > LIMIT_PATH)
        item->text[LIMIT_PATH] = '\0';
    item->step = STEP_NOTE;
    item->note = memory_zeroed(sizeof *note);
    *item->note = *note;
    item->note->path = item->entry.path;
    item->note->reason = item->entry.target;
    return item;
}

void item_free(struct item *item)
{
    free(item->note);
    free(item);
}

void item_set_root(struct item *item, const struct source_root *root)
{
    mode_t file = root ? root->file_mode : 0;
    item->root = root;
    if (file && item->entry.type != ENTRY_SYMLINK)
        item->entry.mode = item->entry.type == ENTRY_FOLDER ? file | (file & 0444) >> 2 : file;
}

void item_refresh(struct item *item, const struct stat *status)
{
    struct msg_entry *entry = &item->entry;
    entry->size = S_ISREG(status->st_mode) ? (uint64_t)status->st_size : 0;
    entry->mode = status->st_mode & 07777;
    item_set_root(item, item->root);
    entry->mtime = stat_modified(status).tv_sec;
    entry->mtime_ns = (uint64_t)stat_modified(status).tv_nsec;
    entry->sparse =
        (uint64_t)status->st_blocks * 512 < entry->size && !(disk_flags(status) & DISK_COMPRESSED);
    item->changed = stat_changed(status);
    item->device = status->st_dev;
    item->no_blocks = !status->st_blocks;
    item->fingerprint = source_fingerprint(status);
}
