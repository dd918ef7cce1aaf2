/* A party's child SAs: their keys, which one sends, and when each stops taking packets. */
#pragma once

#include "services/mesh/ike/state.h"

/* What an exchange has agreed on. The owner wipes it. */
struct terms {
    bool ours; /* we made the request */
    struct proposal proposal;
    uint32_t spi_in;
    struct tunnel_selectors local, remote;
    struct cursor nonce_i, nonce_r;
    uint8_t shared[KEX_SECRET_SIZE]; /* if the proposal has a group */
};

/* Writes the SA payload and, for a rekey, the nonce and key exchange; then the selectors. */
void children_write_request(struct draft *draft, const struct sa *sa, enum proposal_use use);
/* Fills in all but the nonces and the shared value. Returns 0, or the error to notify. */
uint16_t children_read_request(struct ike *ike, const struct payloads *payloads,
                               enum proposal_use use, struct terms *out);
void children_write_selectors(struct draft *draft, const struct terms *terms);
/* Likewise. False unless the response keeps to what was asked. */
bool children_read_response(const struct ike *ike, const struct request *request,
                            const struct payloads *payloads, enum proposal_use use,
                            struct terms *out);

/* A new child of the SA's session, which takes packets but does not send yet. The session has fewer
 * than half of IKE_CHILDREN_MAX. */
struct child *children_add(struct sa *sa, const struct terms *terms);
/* It sends for its session, and so for the tunnel if that session does. */
void children_use(struct child *child);
/* By the SPI that we receive on, or else by the one that we send with. */
struct child *children_find(const struct session *session, uint32_t spi, bool inbound);
/* Those in this state; with CHILD_UNUSED, all of the session's. */
size_t children_count(const struct session *session, enum child_state state);
/* Leaves it to the peer to delete a live child. */
void children_replace(struct child *child);
/* It has been deleted. The session's newest live child sends in its place, if there is one. */
void children_retire(struct child *child);
void children_remove_all(struct party *party);
void children_tick(struct party *party);
