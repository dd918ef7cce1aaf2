/* The sender's entries under way: holds them, orders folders and hard links, and picks the next
 * request. A stream returns every request that it took, answered or, if the stream dies, to be
 * taken again. No I/O and no lock: the sender serialises calls. */
#pragma once

#include "services/transfer/sender/chunks.h"

/* How far the walk may run ahead of the answers. This is what keeps memory flat. */
#define SCHEDULER_ITEMS_MAX 16384
#define SCHEDULER_BYTES_MAX ((size_t)16 << 20)
#define SCHEDULER_BUSY_MS 100
/* A wait for one file is shown after this long. */
#define SCHEDULER_SHOW_WAIT_MS 1000
/* The kernel allows the holder of a lease 45 s to let go. */
#define SCHEDULER_LEASE_MS 60000
#define SCHEDULER_RESTARTS_MAX 3
/* A job of one file up to this size sends it unasked, in vain if it is there already. */
#define SCHEDULER_ALONE_MAX 32768

struct scheduler_options {
    bool overwrite, keep_both, dry_run, verbose;
    bool by_content;     /* size and time never show that a file is there */
    bool plans_folders;  /* in a dry run, the receiver answers offers of folders */
    bool has_sidecars;   /* the receiver may write one for a folder, in its parent */
    bool takes_alone;    /* the requests of a job of one file may have `alone` */
    size_t open_max;     /* large files at once; 0 for LIMIT_SLOTS */
    bool to_pipe;        /* the receiver writes in order, and cannot start a file over */
    uint64_t chunk_size; /* a power of two, at most LIMIT_CHUNK */
    int64_t patience_ms; /* how long a file waits for another job that is writing it */
    uint64_t (*extent)(int fd, uint64_t offset, uint64_t size, bool *hole);
    int (*close)(int fd);
    /* A regular file is at the destination, copied or found there. May be NULL. */
    void (*arrived)(void *context, const struct item *item);
    /* The item has been waiting a while; or, with NULL, it waits no more. May be NULL. */
    void (*waiting)(void *context, const struct item *item, const char *reason);
    void *context;
    const char *peer; /* to name in an error that stops the job; may be NULL */
};

struct scheduler {
    struct scheduler_options options;
    struct chunks chunks;
    struct items all, ready; /* every item; those whose next request can be taken */
    struct items to_open;    /* large files that wait for a slot */
    struct items deferred;   /* were answered VERDICT_BUSY */
    struct arena link_paths;
    size_t count, cost;
    uint64_t next_id;
    struct msg_tally tally;
    unsigned warnings;
    const struct item *waiter; /* the one that `waiting` was last told of */
    bool blocked;              /* like item.blocked, for the destination's own folder */
    bool held;                 /* all is counted, but it does not finish until it is sealed */
    bool awaits_alone;         /* a file went alone, and has had no answer */
    bool finishing, finished;
    struct error fatal; /* fault is set once the job cannot go on */
};

void scheduler_init(struct scheduler *scheduler, const struct scheduler_options *options);
void scheduler_free(struct scheduler *scheduler);

bool scheduler_is_full(const struct scheduler *scheduler);
/* Takes over the item. A folder is added after all that it holds. */
void scheduler_add(struct scheduler *scheduler, struct item *item);
/* Nothing more will be added. */
void scheduler_seal(struct scheduler *scheduler);
/* Tells the user, unless there have been many warnings. */
void scheduler_warn(struct scheduler *scheduler, const struct item *item, const char *reason);

/* The request must come back through answers.h. */
bool scheduler_take(struct scheduler *scheduler, int64_t now, struct request *out);

/* The rest is for answers.c. */
void scheduler_queue(struct scheduler *scheduler, struct item *item, enum step step);
/* Frees the item, and queues the folders and links that waited for it. */
void scheduler_settle(struct scheduler *scheduler, struct item *item, bool arrived);
void scheduler_note(struct scheduler *scheduler, enum note_kind kind, const struct item *item,
                    enum cause cause, const char *reason);
void scheduler_close_file(struct scheduler *scheduler, struct item *item);
void scheduler_stop_waiting(struct scheduler *scheduler, struct item *item);
/* Brings the tally up to the item's present size. */
void scheduler_recount(struct scheduler *scheduler, struct item *item);
/* Whether the tally has it among the files. */
bool scheduler_counts(const struct item *item);
/* Whether it fits one frame. */
bool scheduler_is_small(const struct scheduler *scheduler, const struct item *item);
