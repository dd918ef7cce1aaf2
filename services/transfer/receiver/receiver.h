/* The receiving half of a session: its destination, its slots and its committer. */
#pragma once

#include "services/transfer/receiver/fit.h"
#include "services/transfer/receiver/survey_server.h"

struct receiver {
    struct destination dest;
    struct committer committer;
    struct pipe_writer *writer; /* may be NULL */
    _Atomic uint64_t piped;     /* the id and slot of the one file that goes to the pipe writer */
    struct large_file slots[LIMIT_SLOTS];
    struct fit fit;
    struct survey_server *survey;
    atomic_bool pipe_done; /* all of that file is written */
    atomic_bool finished, refused;
    atomic_bool faultless; /* the last commit gave its file a name, and has no warning */

    pthread_mutex_t lock;
    struct msg_tally tally; /* the sender's */
};

/* Takes over `root`, which is -1 if nothing is to be written in a folder. `path` and `only` (see
 * struct destination) must outlive the receiver. */
struct receiver *receiver_new(struct job *job, int root, const char *path, const char *only,
                              struct error *error);
/* After every stream has left. Names what is verified, and journals what is partial. */
void receiver_free(struct receiver *receiver);
/* Like sender_poll. */
bool receiver_poll(struct receiver *receiver, struct msg_tally *tally, struct error *error);

/* The rest are for the streams' threads. */

/* True if some file has begun and not ended. */
bool receiver_is_unfinished(struct receiver *receiver);
/* Takes the sender's figures. */
void receiver_set_tally(struct receiver *receiver, const struct msg_tally *tally, bool final);
/* Logs a verdict on `path`, and acts on it. */
void receiver_note_verdict(struct receiver *receiver, const char *path, enum verdict verdict,
                           enum cause cause, const char *reason);
