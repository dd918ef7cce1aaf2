/* The sender's units of work: an item for each thing found in the source, and the requests that it
 * takes to get it across. */
#pragma once

#include <sys/queue.h>

#include "proto/frame.h"
#include "services/transfer/common/ranges.h"
#include "services/transfer/disk/source.h"
#include "services/transfer/manifest/manifest.h"

enum step {
    STEP_OFFER,
    STEP_COMPARE, /* an offer with a small file's digest */
    STEP_WHOLE,
    STEP_OPEN,
    STEP_CHUNK,
    STEP_REREAD, /* no frame: more of a large file is read again, to compare */
    STEP_END,
    STEP_PLAN, /* no frame: a dry run tries to open what it would send */
    STEP_NOTE,
    STEP_SURVEY,
    STEP_FINISH,
};

TAILQ_HEAD(items, item);

/* The hard links to one file. The first name is sent as a file; the rest wait for it, and are then
 * linked to it. If it fails, the next is sent as the file. */
struct link_group {
    dev_t device;
    ino_t inode;
    uint64_t sidecar;          /* a hash of the one that these names have, or 0 */
    struct item *waiting;      /* through `sibling` */
    bool all_failed;           /* every name so far has failed */
    const char *path;          /* of the name that arrived, or NULL */
    struct digest fingerprint; /* of what was sent under it */
    struct manifest_hash hash;
};

/* What came back for a request. */
struct answer {
    enum verdict verdict;
    const char *reason;
    const struct msg_range *have;
    size_t have_count;
    int64_t now;    /* clock_ms */
    bool local;     /* it is the sender's own, from reading the source */
    bool outcome;   /* it came in frame_outcome, not in a reply */
    bool fast_wire; /* it came over a wire that sends a chunk sooner than it can be searched */
    enum cause cause;
    uint64_t made, blocked, change; /* these and the rest are as in frame_reply */
    bool match, in_order, deltas;
    uint64_t search_us;
};

/* A file that is open for chunks. */
struct open_file {
    TAILQ_ENTRY(open_file) link;
    struct item *item;
    uint64_t slot;
    bool compare;        /* chunks are only compared */
    bool active;         /* it is in chunks.active */
    uint64_t cursor;     /* the next chunk starts here */
    uint64_t extent_end; /* how far the data or hole at the cursor goes */
    bool in_hole;
    struct ranges have;       /* what need not be sent: resumed, or answered */
    uint64_t counted_done;    /* its part of the tally's bytes_done */
    size_t out;               /* chunks that are taken and not yet answered */
    struct digest digest;     /* over the answered chunks */
    struct answer failure;    /* why it is being given up, with its own copy of `reason` */
    int fd;                   /* the sender's, or -1 */
    bool match;               /* the receiver may have chunks, so their digests go first */
    bool deltas;              /* it has an old file that it can search */
    uint64_t saved;           /* its part of the tally's saved_by_deltas */
    struct read_ahead *ahead; /* may be NULL */
    bool in_order;            /* the receiver cannot seek: no holes, and only a window ahead */
    bool may_change;          /* a writer may change it without changing its times */
    bool reread;              /* once sent, it is read again in order: for that, or for a receipt */
    struct digest sum;        /* source_sum of the answered chunks */
    struct {
        uint64_t offset;
        struct digest sum;
        struct manifest_hasher *hasher;
    } second; /* that reading; only the stream with the STEP_REREAD uses it */
};

struct item {
    TAILQ_ENTRY(item) link; /* in the queue that it waits in, if any */
    TAILQ_ENTRY(item) all;
    struct item *parent, *sibling;
    const struct source_root *root;
    struct link_group *group;
    struct open_file *file;
    struct msg_job_note *note; /* for STEP_NOTE */
    struct msg_entry entry;    /* while a request is out, only its stream may change this */
    struct digest fingerprint; /* as of the last stat */
    struct timespec changed;   /* its ctime then */
    dev_t device;
    bool no_blocks;   /* it is empty, all holes, or made up when it is read */
    bool unsized;     /* it does not end where its size says, so snapshots of it are sent */
    bool had_writer;  /* so its times may not show a change */
    bool failed_here; /* its last failure was in reading it, not at the destination */
    bool warned;      /* of its attributes */
    bool blocked;     /* a folder whose error stands for all that fails in it */
    struct manifest_hash hash; /* of what was sent, if there is a receipt */
    /* Not a file, but bytes at this address, which repeat every LIMIT_PIPE_WINDOW. */
    const uint8_t *memory;
    bool growing; /* a pipe that has not ended */
    enum step step;
    uint64_t change; /* the receiver's reason for changing it */
    uint64_t id;
    uint64_t counted; /* its part of the tally's bytes */
    size_t children;  /* of a folder, those that are not finished */
    bool closed;      /* a folder that the walk has finished */
    bool made;        /* a folder that the receiver made in this session */
    bool exists;      /* a folder in which something has arrived */
    bool tried;       /* more than an offer was sent, so the destination may have it */
    bool fresh;       /* it goes to a folder that was made, and this is its first try */
    bool alone;       /* the request that is out has `alone` */
    bool replace, compare;
    bool sent; /* on a stream that died; if it arrived, it does not count as skipped */
    unsigned restarts, corruptions;
    int64_t due, busy_since; /* clock_ms */
    size_t cost;             /* in bytes of memory */
    char text[];             /* the path and the target */
};

struct request {
    enum step step;
    struct item *item;
    uint64_t sent;        /* bytes of data, while it is out */
    enum chunk_kind kind; /* this and the rest are for STEP_CHUNK */
    uint64_t offset, size;
    struct digest digest;
    struct digest sum; /* source_sum, if the file will be read again */
    unsigned corruptions;
    bool chosen;         /* by the strategy for deltas, which counts it */
    struct ranges found; /* by earlier rounds of a delta, from `offset`; the request owns it */
};

/* `status` may be NULL, and `target` "". */
struct item *item_new(enum entry_type type, const char *path, const char *target,
                      const struct stat *status);
/* Copies the path and the reason; the other strings must be constants. */
struct item *item_new_note(const struct msg_job_note *note);
void item_free(struct item *item);
/* Also gives it the root's `file_mode`, if that has one. */
void item_set_root(struct item *item, const struct source_root *root);
/* Takes in the size, mode and time that the source has now. */
void item_refresh(struct item *item, const struct stat *status);
