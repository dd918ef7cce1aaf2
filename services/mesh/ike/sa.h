/* An IKE SA: its creation, lookup, keys and outstanding request. */
#pragma once

#include "services/mesh/ike/state.h"

/* `peer` is NULL for a half-open SA. `spi` is ours. The caller gives it a state. */
struct sa *sa_new(struct ike *ike, struct ike_peer_state *peer, bool initiator, uint64_t spi);
void sa_free(struct sa *sa);
/* By our SPI. */
struct sa *sa_find(const struct ike *ike, uint64_t spi);
/* Moves a half-open SA to the peer that its initiator has proved to be. */
void sa_adopt(struct sa *sa, struct ike_peer_state *peer);
void sa_enter(struct sa *sa, enum sa_state state, int64_t for_ms);
/* Drops the peer's attempts that have not sent IKE_AUTH yet. */
void sa_cancel_attempts(struct ike_peer_state *peer);
struct tunnel_path *sa_path(struct sa *sa);
/* Whether the last response may be sent again, to there. Replays from elsewhere have a limit apart,
 * so that they cannot keep a lost response from the peer. */
bool sa_may_retransmit(struct sa *sa, const struct tunnel_path *path);

/* A new request for the caller to fill in and send. The SA has none. */
struct request *sa_begin_request(struct sa *sa, enum request_type type);
/* Wipes it. It may be NULL. */
void sa_free_request(struct request *request);
bool sa_awaits(const struct sa *sa, enum request_type type);
/* Whether our rekey of it is under way. */
bool sa_is_rekeying(const struct sa *sa);
/* Whether this request's exchange, which the peer's nonce completes, has lost a collision. */
bool sa_lost_collision(const struct request *request, struct cursor theirs);

/* From the SA's SPIs, suite and nonces (RFC 7296 2.14). False if the peer's key exchange value is
 * bad. */
bool sa_derive_keys(struct sa *sa, const struct kex *kex, struct cursor theirs);
/* The same from the shared values of one key exchange or of two; `second` may be NULL. With `old`,
 * which may be the SA itself, its keys count too (2.18; RFC 9370 2.2.2, 2.2.4). */
void sa_derive_from(struct sa *sa, const struct sa *old, const uint8_t first[KEX_SECRET_SIZE],
                    const uint8_t *second);
