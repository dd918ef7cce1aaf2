/* The temporary file of a large file and its journal: made or resumed, written, checkpointed, and
 * at last handed to the committer, kept for a later run, or dropped. One thread at a time. */
#pragma once

#include "services/transfer/common/ranges.h"
#include "services/transfer/receiver/destination.h"

struct partial_file {
    struct incoming incoming;
    int fd, folder; /* -1 when there is no draft */
    bool sparse, resumed;
    uint64_t size; /* that it will take up, or 0 if that is not known */
    uint64_t unflushed;
    char *journal;  /* NULL if it cannot be resumed */
    bool journaled; /* its journal names some of it */
    struct msg_journal_record record;
    struct arena arena;
};

/* Fills `have` with what an earlier run left of this very source. */
bool partial_file_open(struct partial_file *partial, struct destination *dest,
                       struct folder *folder, const struct msg_frame_open *open,
                       struct ranges *have, struct error *error);
bool partial_file_write(struct partial_file *partial, struct blob data, uint64_t offset,
                        struct error *error);
/* Makes a stretch read as zeros: a resumed draft may hold bytes that its journal does not name. */
bool partial_file_clear(struct partial_file *partial, uint64_t offset, uint64_t size,
                        struct error *error);
/* The caller has synced the draft since `have` was written, and it was `length` long then. */
void partial_file_record(struct partial_file *partial, const struct ranges *have, uint64_t length);

/* Each ends the draft. With `have` NULL, what was written since the last record is not trusted. */
void partial_file_keep(struct partial_file *partial, const struct ranges *have);
void partial_file_drop(struct partial_file *partial);
/* After the committer, which was given `incoming` and `fd`, is done with it. */
void partial_file_forget(struct partial_file *partial);
