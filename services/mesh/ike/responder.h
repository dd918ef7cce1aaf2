/* The responder's side of IKE_SA_INIT and IKE_AUTH. No session changes until the initiator's AUTH
 * payload has been verified. */
#pragma once

#include "services/mesh/ike/state.h"

void responder_handle_init(struct ike *ike, const struct header *header,
                           const struct tunnel_path *path);
/* Answers a request in a later version of IKE (RFC 7296 2.5). */
void responder_refuse_version(struct ike *ike, const struct header *header,
                              const struct tunnel_path *path);
/* Writes the response, and the SA is half-open no longer. */
void responder_handle_auth(struct sa *sa, const struct payloads *request,
                           struct payload_writer *response);
