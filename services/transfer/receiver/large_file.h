/* One slot of the receiver: a file whose chunks arrive on any stream, in any order and perhaps
 * twice. Every request may be repeated, because its reply may have been lost with a wire. Safe from
 * any thread. */
#pragma once

#include "services/transfer/disk/basis.h"
#include "services/transfer/receiver/partial_file.h"
#include "services/transfer/receiver/recv_state.h"

enum large_file_state {
    LARGE_FILE_SETTLED,
    LARGE_FILE_OPEN,
    LARGE_FILE_COMMITTING
};

struct large_file {
    pthread_mutex_t lock;
    enum large_file_state state;
    uint64_t id, size;
    char *path;
    bool replace, compare;
    struct ranges have;
    struct digest digest;
    bool advanced;               /* since the last checkpoint */
    struct partial_file partial; /* none when comparing, or with nowhere to write */
    struct basis basis;
    struct old_file *old; /* owns the basis's descriptor; NULL if there is none */
    uint64_t forgotten;   /* all before this has left the page cache */
    int committed;        /* the file that the committer has, if it is to leave the cache; or -1 */
    enum verdict verdict; /* once settled */
    enum cause cause;
    char *reason;
};

void large_file_init(struct large_file *file);
/* Keeps an unfinished file for a later run. */
void large_file_free(struct large_file *file, struct destination *dest);

/* The reply's `have` gets what need not be sent, in the state's scratch. */
enum verdict large_file_open(struct large_file *file, struct recv_state *state,
                             const struct msg_frame_open *open, struct msg_frame_reply *reply);
/* The caller has checked `data` against the chunk's size and digest. */
enum verdict large_file_chunk(struct large_file *file, struct recv_state *state,
                              const struct msg_frame_chunk *chunk, struct blob data);
/* For a round of a delta, whose kind and size the caller has checked. */
enum verdict large_file_delta(struct large_file *file, struct recv_state *state,
                              const struct msg_frame_chunk *chunk, struct blob data,
                              struct msg_frame_reply *reply);
enum verdict large_file_end(struct large_file *file, struct recv_state *state,
                            const struct msg_frame_end *end);

/* For the committer's thread. */
void large_file_settle(struct large_file *file, const struct commit *commit);
void large_file_checkpoint(struct large_file *file, struct destination *dest);
