/* A file or link on its way in: locked, written under a temporary name beside its destination,
 * then published. Each call enters the path anew through `folder`. */
#pragma once

#include "proto/frame.h"
#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/path_lock.h"

struct incoming {
    struct path_lock *path_lock; /* NULL once it is over */
    struct path_temporary temporary;
    ino_t inode; /* of what was made under that name */
};

/* Fails with CAUSE_LOCKED if another writer has the path. What is locked must end in
 * incoming_publish, incoming_discard or incoming_keep. */
bool incoming_lock(struct incoming *incoming, struct folder *folder, const char *path,
                   struct lock_owner *owner, struct error *error);

/* Each makes the temporary entry in the folder that incoming_lock just entered, in place of any
 * that an earlier run left. The file is empty and private, and its descriptor the caller's. */
int incoming_create(struct incoming *incoming, struct folder *folder, struct error *error);
bool incoming_symlink(struct incoming *incoming, struct folder *folder,
                      const struct msg_entry *entry, struct error *error);
bool incoming_hardlink(struct incoming *incoming, struct folder *folder, int first_folder,
                       const char *first, struct error *error);

/* With `sparse`, blocks of zeros are left out, so the file's length must be set afterwards.
 * On a full disk the trash gives way, unless the file's whole `size` (0 if unknown) cannot fit. */
bool incoming_write(int fd, struct blob data, uint64_t offset, bool sparse, uint64_t size,
                    struct error *error);
bool incoming_set_length(int fd, uint64_t length, struct error *error);
/* Closes the file; a network file system may report a failed write only now. Unless `folder` is -1,
 * a time that the closing has moved is put back. */
bool incoming_close(const struct incoming *incoming, int fd, int folder, struct error *error);
/* For a file that is left to a sync of its volume. */
bool incoming_write_out(int fd, struct error *error);
/* Of a file or a folder. */
bool incoming_sync(int fd, struct error *error);

/* Fails, and ends it, unless the temporary entry in that folder is still the one that was made. */
bool incoming_check(struct incoming *incoming, int folder, struct error *error);
/* Gives it its name; the caller has synced it, and syncs folder->fd afterwards. Unless `replace`,
 * fails with CAUSE_EXISTS if the name is taken. On failure it is discarded. */
bool incoming_publish(struct incoming *incoming, struct folder *folder, const char *path,
                      bool replace, struct error *error);
void incoming_discard(struct incoming *incoming, struct folder *folder, const char *path);
/* The same, in a folder that the caller holds open. */
void incoming_discard_in(struct incoming *incoming, int folder);
/* Leaves the temporary file for a later run. */
void incoming_keep(struct incoming *incoming);

/* What a failure of the functions above means for the job. */
enum verdict incoming_verdict(const struct error *error);
