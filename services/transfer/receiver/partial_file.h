/* The temporary file of a large file, and its journal: made or resumed, written, checkpointed, and
 * at last handed to the committer, kept for a later run, or dropped. One thread at a time. */
#pragma once

#include "services/transfer/disk/chunk_log.h"
#include "services/transfer/receiver/destination.h"
#include "services/transfer/receiver/old_file.h"
#include "services/transfer/receiver/reorder.h"

struct partial_file {
    struct incoming incoming;
    int fd, folder; /* -1 when there is no file */
    bool sparse, resumed;
    bool recheck;  /* it was resumed, and the sender's digests tell which chunks it has */
    bool in_order; /* its volume cannot seek */
    struct reorder reorder;
    uint64_t size; /* that it will take up, or 0 if that is not known */
    uint64_t unflushed;
    char *journal;  /* NULL if it cannot be resumed */
    bool journaled; /* its journal names some of it */
    struct msg_journal_record record;
    struct chunk_log log;
    struct resume_check *check; /* of what an earlier run left, or NULL */
    bool watched, disturbed;    /* another program has changed it between two of our writes */
    struct timespec changed;    /* its change time after our last write */
    struct arena arena;
};

/* Fills `have` with what an earlier run left of this very source, and starts to check that. */
bool partial_file_open(struct partial_file *partial, struct destination *dest,
                       struct folder *folder, const struct msg_frame_open *open,
                       struct ranges *have, struct error *error);
/* `data` is empty for a hole, and for a chunk that a resumed file turned out to have. */
bool partial_file_add(struct partial_file *partial, const struct msg_frame_chunk *chunk,
                      struct blob data, struct error *error);
/* The same for a chunk that is all at `old_offset` in the old file, and so may be cloned. */
bool partial_file_add_old(struct partial_file *partial, const struct msg_frame_chunk *chunk,
                          struct blob data, struct old_file *old, uint64_t old_offset,
                          struct error *error);

enum partial_file_health {
    PARTIAL_FILE_SOUND,
    PARTIAL_FILE_CHECKING,
    PARTIAL_FILE_DAMAGED,
};
/* If it is damaged, `have` loses what is known to be wrong. Keep the file then, and open it again.
 */
enum partial_file_health partial_file_health(struct partial_file *partial, struct ranges *have);

/* The caller has synced the file since `have` was written, and it was `length` long then; and has
 * flushed the log. */
void partial_file_record(struct partial_file *partial, const struct ranges *have, uint64_t length);

/* Each ends its use. With `have` NULL, what was written since the last record is not trusted. */
void partial_file_keep(struct partial_file *partial, const struct ranges *have);
void partial_file_drop(struct partial_file *partial);
/* After the committer, which was given `incoming` and `fd`, is done with it. */
void partial_file_forget(struct partial_file *partial);
