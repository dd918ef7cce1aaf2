/* The responder's side of the first exchanges. Until IKE_AUTH has been checked, the caller is a
 * stranger and changes no session. */
#pragma once

#include "services/mesh/ike/state.h"

void answerer_take_init(struct ike *ike, const struct header *header,
                        const struct tunnel_path *path);
/* Answers a request in a later version of IKE (RFC 7296 2.5). */
void answerer_refuse_version(struct ike *ike, const struct header *header,
                             const struct tunnel_path *path);
/* Writes the response, and the SA is half-open no longer. */
void answerer_take_auth(struct sa *sa, const struct payloads *request, struct draft *response);
