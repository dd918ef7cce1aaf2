/* An IKE SA: its place, its keys and its end. */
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

/* A new request for the caller to fill in and send. The SA has none. */
struct request *sa_begin_request(struct sa *sa, enum purpose purpose);
/* Wipes it. It may be NULL. */
void sa_free_request(struct request *request);
bool sa_asks(const struct sa *sa, enum purpose purpose);

/* Makes the keys from the SPIs, the suite and the nonces (RFC 7296 2.14); with `old`, as its rekey
 * (2.18). False if the peer's key exchange value is bad. */
bool sa_derive(struct sa *sa, const struct sa *old, const struct kex *kex, struct cursor theirs);
/* What one end signs (2.15). `id` is the body of its ID payload. The caller frees it. */
struct buffer sa_signed_octets(const struct sa *sa, bool of_initiator, struct cursor id);

struct nonce sa_copy_nonce(struct cursor nonce);
/* The lower of two, in the order that settles a collision (2.8.1). */
struct cursor sa_lower_nonce(struct cursor a, struct cursor b);
/* Whether this request's exchange, which the peer's nonce completes, has lost a collision. */
bool sa_request_lost(const struct request *request, struct cursor theirs);
