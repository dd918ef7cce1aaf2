/* A peer's child SAs: their negotiation and keys, which one sends, and when each is removed. */
#pragma once

#include "services/mesh/ike/state.h"

/* What an exchange has agreed on. The owner wipes it. */
struct child_sa_params {
    bool ours; /* we made the request */
    struct proposal proposal;
    uint32_t spi_in;
    struct tunnel_selectors local, remote;
    struct cursor nonce_i, nonce_r;
    uint8_t shared[KEX_SECRET_SIZE]; /* if the proposal has a group */
};

/* Writes the SA payload and, for a rekey, the nonce and key exchange; then the selectors. */
void child_sa_write_request(struct payload_writer *writer, const struct sa *sa,
                            enum proposal_use use);
/* Fills in all but the nonces and the shared value. Returns 0, or the error to notify. */
uint16_t child_sa_read_request(struct ike *ike, const struct payloads *payloads,
                               enum proposal_use use, struct child_sa_params *out);
void child_sa_write_selectors(struct payload_writer *writer, const struct child_sa_params *params);
/* Likewise. False unless the response keeps to what was asked. */
bool child_sa_read_response(const struct ike *ike, const struct request *request,
                            const struct payloads *payloads, enum proposal_use use,
                            struct child_sa_params *out);

/* A new child of the SA's session, which receives but does not send yet. The session must have
 * fewer than half of IKE_CHILDREN_MAX. */
struct child_sa *child_sa_add(struct sa *sa, const struct child_sa_params *params);
/* Makes it the child that its session sends with. */
void child_sa_use(struct child_sa *child);
/* By the SPI that we receive on, or else by the one that we send with. */
struct child_sa *child_sa_find(const struct session *session, uint32_t spi, bool inbound);
/* Those in this state; with CHILD_UNUSED, all of the session's. */
size_t child_sa_count(const struct session *session, enum child_state state);
/* Marks an installed child as rekeyed, for the peer to delete. It may be NULL. */
void child_sa_mark_rekeyed(struct child_sa *child);
/* It has been deleted. The session's newest installed child, if any, sends in its place. */
void child_sa_deleted(struct child_sa *child);
void child_sa_remove_all(struct ike_peer_state *peer);
void child_sa_tick(struct ike_peer_state *peer);
