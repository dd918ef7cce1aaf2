/* A peer: where it is known to be, and what is told of its tunnel. */
#pragma once

#include "services/mesh/ike/state.h"

bool party_same_remote(const struct tunnel_path *a, const struct tunnel_path *b);
/* A peer that was last heard or dialled there, or NULL. This proves nothing. */
struct party *party_at(const struct ike *ike, const struct tunnel_path *path);
/* Whether it is this end that chooses between two sessions. */
bool party_we_choose(const struct party *party);
/* Whether it has a session that is not silent. */
bool party_is_up(const struct party *party);
/* Each spends from one of the peer's allowances, and is false if that is empty. */
bool party_may_ask(struct party *party);
bool party_may_rekey(struct party *party);
bool party_may_begin(struct party *party);

/* Says why there is no session. Ignored while the tunnel is up. */
void party_problem(struct party *party, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* The same for a caller that was refused. `party`, whom it is taken to be, may be NULL. */
void party_refused(struct ike *ike, struct party *party, const struct tunnel_path *path,
                   const char *why);
/* What an error from a peer means, for a person. */
const char *party_explain(uint16_t error);

/* Gives a session a path, and tells of it if the session is the one that sends. */
void party_move(struct party *party, struct session *session, const struct tunnel_path *path);
/* Brings the status up to date, and tells of any change. */
void party_report(struct party *party);
