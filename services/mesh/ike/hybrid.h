/* The second key exchange of a hybrid suite (RFC 9370): its payloads, and the IKE_INTERMEDIATE
 * exchange (RFC 9242) that carries them between IKE_SA_INIT and IKE_AUTH. */
#pragma once

#include "services/mesh/ike/state.h"

/* Makes the request's secret, and writes its KE payload. */
void hybrid_write_request(struct payload_writer *writer, struct request *request);
/* Writes the KE payload that answers the peer's. False, with nothing written, if that is bad. */
bool hybrid_write_response(struct payload_writer *writer, const struct payloads *request,
                           uint8_t shared[KEX_SECRET_SIZE]);
bool hybrid_read_response(const struct request *request, const struct payloads *response,
                          uint8_t shared[KEX_SECRET_SIZE]);

/* Each `message` is the peer's IKE_INTERMEDIATE message, and `payloads` is what it holds, or NULL
 * if it is malformed. On success the SA has new keys. */
void hybrid_request(struct sa *sa);
bool hybrid_finish(struct sa *sa, const struct header *header, const struct sk_payload *message,
                   const struct payloads *payloads);
/* After a failure the SA is closed. */
void hybrid_respond(struct sa *sa, const struct header *header, const struct tunnel_path *path,
                    const struct sk_payload *message, const struct payloads *payloads);

/* Appends what both ends also sign if the exchange took place (RFC 9242 3.3.2). */
void hybrid_add_signed(const struct sa *sa, struct buffer *octets);
