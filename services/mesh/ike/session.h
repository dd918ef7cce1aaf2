/* How a session begins and ends, and which of two is kept.
 *
 * If the two handshakes overlapped, the session initiated by the lower public key wins. Otherwise
 * the newer wins, since the peer has lost the older. The ends may disagree on the overlap, so only
 * the end with the lower key deletes the loser at once. The other keeps it as a spare until it
 * hears which was deleted. */
#pragma once

#include "services/mesh/ike/child_sa.h"

/* The SA has authenticated its peer, and agreed on a first child. */
void session_begin(struct sa *sa, const struct child_sa_params *params, bool initial_contact);
/* Frees it. With `notify`, a Delete is sent for its open SAs. `why`, which follows "the peer",
 * becomes the tunnel's problem if there is no other session. */
void session_end(struct session *session, bool notify, const char *why);
/* Makes the SA its session's current one, and starts its lifetime. */
void session_set_sa(struct sa *sa);
/* An SA of the session's that waits for the response to our rekey of it, or NULL. */
struct sa *session_rekeying(const struct session *session);
/* An authentic packet that is not a replay arrived then. */
void session_heard(struct session *session, int64_t when);
