/* One slot of the receiver: a file whose chunks arrive on any stream, in any order and perhaps
 * twice. Every request may be repeated, because its reply may have been lost with a wire. Safe from
 * any thread. */
#pragma once

#include "services/transfer/receiver/basis.h"
#include "services/transfer/receiver/commit.h"
#include "services/transfer/receiver/draft.h"
#include "services/transfer/receiver/spout.h"

enum assembly_state {
    ASSEMBLY_SETTLED,
    ASSEMBLY_OPEN,
    ASSEMBLY_COMMITTING
};

struct assembly {
    pthread_mutex_t lock;
    enum assembly_state state;
    uint64_t id, size;
    char *path;
    bool replace, compare;
    struct ranges have;
    struct digest digest;
    bool advanced;      /* since the last checkpoint */
    struct draft draft; /* none when comparing, or with nowhere to write */
    struct basis basis;
    enum verdict verdict; /* once settled */
    char *reason;
};

/* What a stream's thread brings to a request. A verdict of failure fills `error`. */
struct workbench {
    struct target *target;
    struct spout *spout; /* may be NULL */
    struct folder folder;
    struct buffer scratch;
    struct outbox *outbox;
    struct commits commits; /* for the thread to submit */
    const char *warning;
    struct error error;
};

void assembly_init(struct assembly *assembly);
/* Keeps an unfinished file for a later run. */
void assembly_free(struct assembly *assembly, struct target *target);

/* The reply's `have` gets what need not be sent, in the bench's scratch. */
enum verdict assembly_open(struct assembly *assembly, struct workbench *bench,
                           const struct msg_frame_open *open, struct msg_frame_reply *reply);
/* The caller has checked `data` against the chunk's size and digest. */
enum verdict assembly_chunk(struct assembly *assembly, struct workbench *bench,
                            const struct msg_frame_chunk *chunk, struct blob data);
enum verdict assembly_end(struct assembly *assembly, struct workbench *bench,
                          const struct msg_frame_end *end);

/* For the committer's thread. */
void assembly_settle(struct assembly *assembly, const struct commit *commit);
void assembly_checkpoint(struct assembly *assembly, struct target *target);
