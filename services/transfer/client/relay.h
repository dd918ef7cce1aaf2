/* Passes the frames of a sender on one peer to a receiver on another, and the answers back. This
 * node has a session with each, and pairs their streams. It keeps no file bytes but those on their
 * way. */
#pragma once

#include "services/transfer/session/session.h"

enum relay_end {
    RELAY_SOURCE,
    RELAY_DESTINATION,
    RELAY_ENDS,
};

struct relay;

/* `source` is a `get`, and a part of `destination`, which is a `send`. */
struct relay *relay_new(struct job *source, struct job *destination, uint64_t id,
                        struct error *error);
/* After the streams of both sessions have ended. */
void relay_free(struct relay *relay);
struct session *relay_session(struct relay *relay, enum relay_end end);

/* The rest is for the job's own thread. */

/* Each peer must be greeted with the other's terms. So the destination is greeted once only to
 * learn its own, then the source, and then the destination again. `dialled` is the number of the
 * last stream to the destination. Returns true once the source may be greeted. */
bool relay_exchange_terms(struct relay *relay, uint64_t dialled);
/* Whether a stream of each has ever been paired. */
bool relay_has_paired(struct relay *relay);
/* Updates both jobs' totals. True once the source has sent its last request. */
bool relay_poll(struct relay *relay);
/* True once the destination has answered that all is on its disk. */
bool relay_is_finished(struct relay *relay);
