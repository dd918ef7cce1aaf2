/* The sender's units of work: an item for each thing found in the source, and the requests that it
 * takes to get it across. */
#pragma once

#include <sys/queue.h>
#include <sys/stat.h>

#include "proto/frame.h"
#include "services/transfer/common/ranges.h"
#include "services/transfer/manifest/manifest.h"

/* Where a source is, and what it is called at the destination. */
struct origin {
    const char *base;  /* a folder of this machine */
    const char *inner; /* the source's path beneath it, in which no link is followed */
    const char *name;  /* the first name in the path of each of its items */
    const int *held;   /* `base`, open, if its path must not be followed again; else NULL */
    const struct access *access; /* what the peer may not see; may be NULL */
};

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
    STEP_FINISH,
};

TAILQ_HEAD(items, item);

/* The names of one file. One leads; the rest wait for it, and are then linked to it. If it fails,
 * the next leads. */
struct family {
    dev_t device;
    ino_t inode;
    struct item *waiting; /* through `sibling` */
    bool leaderless;      /* every name so far has failed */
    const char *path;     /* of the name that arrived, or NULL */
    struct digest source; /* of what that turned out to be */
    struct manifest_hash hash;
};

/* A file that is open for chunks. */
struct spread {
    TAILQ_ENTRY(spread) link;
    struct item *item;
    uint64_t slot;
    bool compare;        /* chunks are only compared */
    bool cutting;        /* it is in the list of those that chunks are cut from */
    uint64_t cursor;     /* the next chunk starts here */
    uint64_t extent_end; /* how far the data or hole at the cursor goes */
    bool in_hole;
    struct ranges have;   /* what need not be sent: resumed, or answered */
    uint64_t credited;    /* its part of the tally's bytes_done */
    size_t out;           /* chunks that are cut and not yet answered */
    struct digest digest; /* over the answered chunks */
    enum verdict trouble; /* VERDICT_DONE, or why it is being given up */
    enum cause cause;
    char *reason;
    int fd;            /* the sender's, or -1 */
    bool match;        /* the receiver may have chunks, so their digests go first */
    bool in_order;     /* the receiver cannot seek: no holes, and only a window ahead */
    bool may_change;   /* a writer may change it without changing its times */
    bool reread;       /* once sent, it is read again in order: for that, or for a receipt */
    struct digest sum; /* source_sum of the answered chunks */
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
    const struct origin *origin;
    struct family *family;
    struct spread *spread;
    struct msg_job_note *note; /* for STEP_NOTE */
    struct msg_entry entry;    /* while a request is out, only its stream may change this */
    struct digest source;      /* as of the last look */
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
    uint64_t id;
    uint64_t counted; /* its part of the tally's bytes */
    size_t children;  /* of a folder, those that are not settled */
    bool closed;      /* a folder that will get no more */
    bool made;        /* a folder that the receiver made in this session */
    bool exists;      /* a folder in which something has arrived */
    bool tried;       /* more than an offer has left, so something may be in its place */
    bool fresh;       /* it goes to a folder that was made, and this is its first try */
    bool replace, compare;
    bool sent; /* it left on a stream that died, so finding it there is no skip */
    unsigned restarts, corruptions;
    int64_t due, busy_since; /* clock_ms */
    size_t cost;             /* in bytes of memory */
    char text[];             /* the path and the target */
};

struct request {
    enum step step;
    struct item *item;
    enum chunk_kind kind; /* this and the rest are for STEP_CHUNK */
    uint64_t offset, size;
    struct digest digest;
    struct digest sum; /* source_sum, if the file will be read again */
    unsigned corruptions;
};

/* `status` may be NULL, and `target` "". */
struct item *item_new(enum entry_type type, const char *path, const char *target,
                      const struct stat *status);
/* Copies the path and the reason; the other strings must be constants. */
struct item *item_new_note(const struct msg_job_note *note);
void item_free(struct item *item);
/* Takes in the size, mode and time that the source has now. */
void item_refresh(struct item *item, const struct stat *status);
