/* Sessions: which of two is kept, how one ends, and what it asks next.
 *
 * Two sessions whose handshakes overlapped come from dials that crossed, and the one dialled by the
 * lower key wins. Otherwise the newer wins, since the peer has lost the older. The ends may
 * disagree on the overlap, so only the end with the lower key deletes the loser at once. The other
 * keeps it as a spare until it hears which was deleted. */
#pragma once

#include "services/mesh/ike/children.h"

/* The SA has authenticated its party, and agreed on a first child. */
void session_begin(struct sa *sa, const struct terms *terms, bool initial_contact);
/* Frees it. Its SAs that are still open are deleted if `tell`, and else forgotten. `why`, which
 * follows "the peer", becomes the tunnel's problem if there is no other session. */
void session_end(struct session *session, bool tell, const char *why);
/* The SA leads its session from now on. */
void session_lead(struct sa *sa);
/* An SA of the session's that waits for the response to our rekey of it, or NULL. */
struct sa *session_rekeying(const struct session *session);
void session_tick(struct party *party);
