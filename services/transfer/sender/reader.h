/* Reading what a job sends. Every read is checked against the file's fingerprint afterwards, so a
 * file that changes is never taken for a whole one. For one thread. */
#pragma once

#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/sender/item.h"
#include "services/transfer/sender/read_turn.h"

struct reader {
    struct job *job;
    char *base; /* of the root that `folder` is beneath */
    struct folder folder;
    char inner[2 * LIMIT_PATH + PATH_LISTED_NAME_MAX +
               3]; /* the path beneath `base` that was last located */
    struct disk_xattrs xattrs;
    bool has_mac; /* at either end of the job: sidecars count, and attributes may be large */
    struct buffer scratch, ownership;
    bool has_traits;
    dev_t device;
    struct disk_traits traits;  /* of `device` */
    bool has_drive, sequential; /* of `device` too: see storage_is_sequential */
    struct read_turn *turn;     /* is told when turns are needed; may be NULL */
    unsigned small_files;       /* that it has read */
    bool forgets;               /* the last one was not cached, and the job is huge */
    struct error error;         /* why the last call did not return VERDICT_DONE */
};

/* `job` may be NULL if no file will be opened. */
void reader_init(struct reader *reader, struct job *job);
void reader_free(struct reader *reader);

/* Enters the folder that holds `path` (as the destination names it), like folder_enter. `*leaf` is
 * valid until the next call. */
int reader_enter(struct reader *reader, const struct source_root *root, const char *path,
                 const char **leaf);
/* Like disk_extent, but runs end at multiples of SOURCE_BLOCK. */
uint64_t reader_extent(int fd, uint64_t offset, uint64_t size, bool *hole);
enum disk_writers reader_writers(struct reader *reader, const struct item *item, int fd);

/* These return VERDICT_DONE, VERDICT_CHANGED, VERDICT_FAILED, or VERDICT_BUSY for a file whose
 * lease has yet to be given up. */

enum reader_look {
    READER_AS_SEEN, /* reader_read then tells whether it is still what the item says */
    READER_STAT,    /* the item is refreshed from it */
    READER_MEASURE, /* and its size is checked by reading */
};

/* For an item that is `unsized`, or is found to be, `*fd` is a snapshot. */
enum verdict reader_open(struct reader *reader, struct item *item, enum reader_look look, int *fd);
/* Once a large file is open, and before its first read. */
void reader_begin(struct reader *reader, struct item *item);
enum verdict reader_read(struct reader *reader, const struct item *item, int fd, uint8_t *out,
                         uint64_t offset, size_t size);
/* Reads all of a small file, twice if it may have a writer. `out` has room for one more byte. */
enum verdict reader_read_all(struct reader *reader, struct item *item, int fd, uint8_t *out);
/* Goes on with a large file's second reading, and compares the two at its end. */
enum verdict reader_reread(struct reader *reader, struct item *item);
/* After a large file's last read. */
enum verdict reader_check_end(struct reader *reader, struct item *item);

/* Gives `entry` the attributes of a file, or with `fd` -1 of a folder, until the next call, and a
 * mode that gives nobody more than its ACL did. If some cannot be read, it returns VERDICT_DONE
 * with `error.fault` set. */
enum verdict reader_attributes(struct reader *reader, const struct item *item, int fd,
                               struct msg_entry *entry);
/* Gives the entry of a symbolic link its owner, if the job asks for that. */
enum verdict reader_link_owner(struct reader *reader, const struct item *item,
                               struct msg_entry *entry);
