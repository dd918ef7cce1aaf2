/* Puts what a job replaces in the trash, on the entry's own volume. For one thread.
 *
 * It takes two steps, so that many files share one sync: trash_prepare gives the old file a second
 * name in the trash; after a sync, trash_take confirms that, and the caller renames the new file
 * over it. Where the old file cannot be linked, trash_take moves it, as it does a folder. */
#pragma once

#include "services/transfer/disk/folder.h"

struct trash;

enum trash_state {
    TRASH_ABSENT, /* nothing had the name */
    TRASH_LINKED,
    TRASH_TO_MOVE,
    TRASH_MOVED,     /* so nothing has the name now */
    TRASH_EXCHANGED, /* so the replacement has it already */
};

/* One name that is being replaced. Start from {0}; valid until trash_settle. */
struct trash_entry {
    bool caller_syncs; /* the whole volume, after trash_prepare and after the replacement */
    bool removes;      /* nothing will take its place, so it is never linked */
    bool expected;     /* it is only being made a place, by trash_expect */
    enum trash_state state;
    ino_t inode;
    struct open_batch *batch;
};

/* `top` is the inbox or share, open, and `top_path` where it is, without links; the trash is made
 * in the first folder from there down that is on the entry's volume and can be written. The paths
 * of entries are relative to `base`, which is "" or a path beneath the top. All stay the caller's.
 * Unless `makes_room`, no earlier version is removed for the sake of a new one. */
struct trash *trash_new(int top, const char *top_path, const char *base, const char *peer,
                        bool makes_room);
/* Another of the same kind, for another thread. */
struct trash *trash_new_like(const struct trash *trash);
/* Before it is used: what it takes is protected, as trash_store.h explains. */
void trash_protect(struct trash *trash);
void trash_free(struct trash *trash);

/* In these, `folder` is open and holds the entry `path`, which the caller has locked. After a
 * failure of trash_take, the entry must not be replaced. */
bool trash_prepare(struct trash *trash, struct trash_entry *entry, int folder, const char *path,
                   struct error *error);
/* `replacement` is the new file's temporary name in `folder`, or NULL. */
bool trash_take(struct trash *trash, struct trash_entry *entry, int folder, const char *path,
                const char *replacement, struct error *error);
/* Whether the name is still in use after trash_take, and so is to be renamed over. */
bool trash_entry_has_name(const struct trash_entry *entry);
/* If the entry was not replaced after all, it is put back as it was. */
void trash_finish(struct trash *trash, struct trash_entry *entry, int folder, const char *path,
                  bool replaced);
/* Makes the folders that trash_move would make and sync one by one. The caller syncs the whole
 * volume before that. */
void trash_expect(struct trash *trash, int folder, const char *path);
/* Moves a file or link to the trash, in one step. The caller syncs `folder` afterwards, or with
 * `caller_syncs` the whole volume. */
bool trash_move(struct trash *trash, int folder, const char *path, bool caller_syncs,
                struct error *error);
/* After each group of entries. */
void trash_settle(struct trash *trash);
