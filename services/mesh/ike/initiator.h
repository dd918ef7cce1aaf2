/* The initiator's side of IKE_SA_INIT and IKE_AUTH. Each path has an SA of its own, so whoever
 * answers on one cannot spoil another. Those that get an answer send IKE_AUTH one after another. */
#pragma once

#include "services/mesh/ike/state.h"

void initiator_start(struct ike_peer_state *peer, const struct tunnel_path *paths, size_t count);
/* Sends IKE_SA_INIT or IKE_AUTH if it is due. */
void initiator_tick(struct sa *sa);
void initiator_timed_out(struct sa *sa);

void initiator_handle_init(struct sa *sa, const struct header *header,
                           const struct tunnel_path *path);
/* `response` is what `message` holds, or NULL if that is malformed. */
void initiator_handle_intermediate(struct sa *sa, const struct header *header,
                                   const struct sk_payload *message,
                                   const struct payloads *response);
void initiator_handle_auth(struct sa *sa, const struct tunnel_path *path,
                           const struct request *request, const struct payloads *response);
