/* An IKE SA: its place, its one request and its end. */
#pragma once

#include "services/mesh/ike/state.h"

/* `party` is NULL for a stranger's. `spi` is ours. The caller gives it a state. */
struct sa *sa_new(struct ike *ike, struct party *party, bool initiator, uint64_t spi);
void sa_free(struct sa *sa);
/* By our SPI. */
struct sa *sa_find(const struct ike *ike, uint64_t spi);
/* A stranger has proved to be this party. */
void sa_adopt(struct sa *sa, struct party *party);
void sa_enter(struct sa *sa, enum sa_state state, int64_t for_ms);
struct tunnel_path *sa_path(struct sa *sa);
/* Whether the last response may be sent again, to there. Replays from elsewhere have a limit apart,
 * so that they cannot keep a lost response from the peer. */
bool sa_may_repeat(struct sa *sa, const struct tunnel_path *path);

/* A new request for the caller to fill in and send. The SA has none. */
struct request *sa_begin_request(struct sa *sa, enum purpose purpose);
/* Wipes it. It may be NULL. */
void sa_free_request(struct request *request);
bool sa_asks(const struct sa *sa, enum purpose purpose);
/* Whether this request's exchange, which the peer's nonce completes, has lost a collision. */
bool sa_request_lost(const struct request *request, struct cursor theirs);
