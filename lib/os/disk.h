/* What transfer needs from file systems beyond POSIX. On failure errno says why. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <time.h>

#include "lib/base/buffer.h"

/* What a file system is known to do. Callers have a slower way for each, so all is false for one
 * that is not known, and a port may begin with that. */
struct disk_traits {
    bool local;       /* this kernel alone keeps its files, so it knows their sizes and writers */
    bool true_holes;  /* what it calls a hole never holds data */
    bool dates_pages; /* a mapping's first write to a page that is on disk moves the file's times */
    bool syncs_volume; /* disk_sync_volume makes every file there durable */
    bool tmpfiles;     /* files without a name are cheap there, and that sync covers them */
};
struct disk_traits disk_traits(int fd);

/* Darwin has two numbers for "not supported"; on Linux they are one. */
bool disk_is_unsupported(int number);

/* Like renameat, but fails with EEXIST rather than replace. */
bool disk_rename_new(int folder, const char *from, int to_folder, const char *to);
/* The same, for a file system that has no such rename. */
bool disk_rename_by_link(int folder, const char *from, int to_folder, const char *to);
/* Like mkdirat, but it keeps the sticky bit, which Darwin's drops. */
int disk_make_folder(int folder, const char *name, mode_t mode);
/* Swaps two entries in one step. Not every file system can. */
bool disk_exchange(int folder_a, const char *a, int folder_b, const char *b);

/* Whether any file system here can have `tmpfiles`. */
bool disk_has_tmpfiles(void);
/* Only with `tmpfiles`: a file that vanishes when it is closed, or in a crash, unless it is linked.
 * Linking fails with EEXIST rather than replace. */
int disk_open_tmpfile(int folder, mode_t mode);
bool disk_link_tmpfile(int fd, int folder, const char *name);

/* Makes a file or folder durable, past the drive's own cache, which fsync does not on every system.
 * It succeeds where the file system has no such call, as some FUSE ones lack it for folders. */
bool disk_sync(int fd);
/* Call this on each new file that is left to disk_sync_volume. Between them, the two report any
 * error in writing it. `fd` of the volume must have been open since before the file was written. */
bool disk_write_out(int fd);
bool disk_sync_volume(int fd);
/* Starts writing the file's dirty pages, without waiting. */
void disk_write_behind(int fd);
/* Lets go of the cached pages before `end` that are on the disk. */
void disk_drop_cache(int fd, uint64_t end);

/* True if the folder is known to tell every two names apart. */
bool disk_names_are_exact(int folder);
bool disk_is_mount_point(const char *path);

enum disk_writers {
    DISK_NO_WRITER,
    DISK_MAYBE_WRITER,
    DISK_WRITER,
};
/* Whether some process can be changing the file, through a mapping, without changing its times.
 * `fd` is open only for reading, and `changed` is its change time. Never waits; a system that
 * cannot tell says DISK_MAYBE_WRITER. With `fd` -1 it goes by the time alone. */
enum disk_writers disk_writers(int fd, struct disk_traits traits, struct timespec changed);

/* Where the run of data, or of hole, that holds `offset` ends; at most `size`. Without
 * `true_holes`, all is data. */
uint64_t disk_extent(int fd, uint64_t offset, uint64_t size, bool *hole);

/* Only the user's own extended attributes are read, written and removed, in the form of
 * msg_entry.xattrs. Their names there begin with "user."; a system without that prefix adds it when
 * reading and drops it when writing. A Mac's creation date is among them (lib/base/xattrs.h). */
struct disk_xattrs {
    struct buffer values; /* reading appends to it, and stops once it is past the limit */
    mode_t mode;          /* the file's; reading narrows it to what a copy with no ACL may have */
    bool has_acl, over_limit;
};
/* Reads all that can be read, and fails if that is not all. A file system without attributes fails
 * with ENOTSUP. */
bool disk_read_xattrs(int fd, size_t limit, struct disk_xattrs *out);
/* False only if disk_read_xattrs is sure to find nothing. It costs less than opening the entry. */
bool disk_may_have_xattrs(const char *path);
bool disk_write_xattrs(int fd, struct blob xattrs);
/* Follows disk_write_xattrs once the file has its time, since setting that may move this date. */
bool disk_write_created(int fd, struct blob xattrs);
bool disk_remove_xattrs(int fd);
/* True if files here have resource forks and creation dates of their own, on every volume. */
bool disk_is_mac(void);

enum disk_flag {
    DISK_DATALESS = 1 << 0,   /* its contents are only in iCloud, or another cloud drive */
    DISK_LOCKED = 1 << 1,     /* it cannot be changed, renamed or removed */
    DISK_COMPRESSED = 1 << 2, /* it has fewer blocks than its size needs, but no holes */
};
unsigned disk_flags(const struct stat *status);
/* From now on, a call of this process that would download a dataless file or folder fails with
 * EDEADLK. */
void disk_forbid_downloads(void);

/* Lets a pipe hold more, so that its two ends take turns less often. */
void disk_widen_pipe(int fd);
/* Opens a folder in order to reach what is in it, which needs no right to list it. */
int disk_open_for_search(const char *path);
/* The same for a name in a folder; a link is not followed. */
int disk_open_for_search_at(int folder, const char *name);
/* A number that a later file of the same name will not have: its birth time, or else its inode. */
uint64_t disk_birth(int fd);

/* What tells one version of a file from another. `birth_ns` is 0 where it is not kept. */
struct disk_version {
    uint64_t size, modified_ns, inode, birth_ns;
};
/* Of `name` in the folder `fd`, or with "" of `fd` itself. A link is not followed. */
bool disk_version(int fd, const char *name, struct disk_version *out);
