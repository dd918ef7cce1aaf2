/* A peer's known addresses, its rate limits, and the status that is reported for its tunnel. */
#pragma once

#include "services/mesh/ike/state.h"

bool peer_state_same_remote(const struct tunnel_path *a, const struct tunnel_path *b);
/* A peer that was last heard or tried at this address and port, or NULL. This proves nothing. */
struct ike_peer_state *peer_state_at(const struct ike *ike, const struct tunnel_path *path);
/* The end with the lower public key chooses between two sessions. */
bool peer_state_we_choose(const struct ike_peer_state *peer);
/* Whether it has a session that is not silent. */
bool peer_state_is_up(const struct ike_peer_state *peer);

/* Says why there is no session. Ignored while the tunnel is up. */
void peer_state_set_problem(struct ike_peer_state *peer, enum cause cause, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Records why an initiator was refused. `peer`, whom it appears to be, may be NULL. */
void peer_state_refused(struct ike *ike, struct ike_peer_state *peer,
                        const struct tunnel_path *path, enum cause cause, const char *why);
/* A peer's error notification in words. 0 stands for an unusable response that names no error. */
const char *peer_state_explain(uint16_t error);

/* Sets a session's path, and calls the `moved` hook if it is the peer's current session. */
void peer_state_set_path(struct ike_peer_state *peer, struct session *session,
                         const struct tunnel_path *path);
/* Updates the status, and calls the `changed` hook if it differs. */
void peer_state_report(struct ike_peer_state *peer);

static inline enum cause peer_state_cause(uint16_t error)
{
    return error == NOTIFY_AUTHENTICATION_FAILED ? CAUSE_UNTRUSTED : CAUSE_PROTOCOL;
}
