/* The initiator's side of the first exchanges. Each path has an SA of its own, so whoever answers
 * on one cannot spoil another. Those that are answered take turns at IKE_AUTH. */
#pragma once

#include "services/mesh/ike/state.h"

void dialler_dial(struct party *party, const struct tunnel_path *paths, size_t count);
/* Drops the dials that the peer cannot have made a session of. */
void dialler_stop(struct party *party);
/* Starts the exchange that is due on a dial, if any. */
void dialler_tick(struct sa *sa);
/* The dial's time is up. */
void dialler_give_up(struct sa *sa);

void dialler_take_init(struct sa *sa, const struct header *header, const struct tunnel_path *path);
void dialler_take_auth(struct sa *sa, const struct tunnel_path *path, const struct request *request,
                       const struct payloads *response);
