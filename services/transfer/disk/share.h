/* The inbox and the shares: which one a peer's path means, and whether that peer may use it. */
#pragma once

#include "lib/config/config.h"
#include "services/transfer/disk/access.h"

#define SHARE_INBOX "inbox"
#define SHARE_LIST_MS 10000 /* for a share's volume to answer a listing */
#define SHARE_WAKE_MS 20000 /* and a transfer: long enough for a disk to spin up */

/* The inbox or a share, opened for one peer. Its strings and rules are in the query's arena. */
struct share {
    int root;         /* the caller closes it */
    const char *name; /* the share's, or SHARE_INBOX */
    const char *path; /* where it is on this machine, without links */
    const char *rest; /* the rest of the peer's path, checked; "" for the top */
    bool is_inbox;
    struct access access; /* what the peer must keep out of beneath it */
};

struct share_query {
    const struct home *home;
    const struct config *config;
    const char *peer;
    struct arena *arena;
};

enum share_use {
    SHARE_LIST,        /* the path must begin with a share's name */
    SHARE_READ,        /* likewise */
    SHARE_INSPECT,     /* the inbox, to look at it */
    SHARE_WRITE,       /* a share if the path begins with its name, else the inbox */
    SHARE_MANAGE,      /* the path must begin with a writable share's name */
    SHARE_WRITE_NAMED, /* the path must begin with a share's name, or SHARE_INBOX */
};

/* A share that this peer may not see fails just as one that does not exist, with CAUSE_NO_SHARE.
 * CAUSE_NO_VOLUME means that the folder or its volume is missing, or that the way to it is through
 * a link that a peer could have made. */
bool share_open(const struct share_query *query, enum share_use use, const char *path,
                struct share *out, struct error *error);

/* Fills `out` with the inbox, every share and the node's own files. No job may move, replace or
 * remove a folder for which access_holds then gives a reason: a share is known by its path, so what
 * it kept from peers would be served under the new one. */
void share_fixed_places(const struct share_query *query, struct access *out);

struct share_status {
    const struct config_share *share; /* NULL for the inbox */
    const char *name;
    const char *path; /* without links */
    int64_t mtime;
    bool stalled;
    bool withheld;       /* by macOS's privacy settings */
    const char *problem; /* why it cannot be used, with its name; or NULL */
};

/* Looks at each share that the peer may see, for LOOKUP_BRIEF_MS at most; with no peer (NULL), at
 * the inbox and then at every share. It notes which volume each is on, so that a volume's absence
 * is noticed later. */
struct share_status *share_survey(const struct share_query *query, size_t *count);

/* The name of a share, open to this peer, for which `typed` could be a slip; or NULL. */
const char *share_near_miss(const struct share_query *query, const char *typed);

/* An unmounted volume leaves an ordinary empty folder behind, on some other disk. This notes which
 * volume `path` is on, and fails if the one that was noted before is not mounted. */
bool share_check_volume(const struct home *home, const char *path, struct error *error);
/* Whether it has noted one for that path. */
bool share_has_volume(const struct home *home, const char *path);
/* Adds the last name of each mount point that has been noted, once, as scan_keep_name does. It
 * touches none of those volumes. */
void share_list_mount_points(const struct home *home, struct buffer *names);
