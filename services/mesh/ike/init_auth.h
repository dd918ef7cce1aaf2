/* What both roles put into IKE_SA_INIT and IKE_AUTH, and look for there (RFC 7296 1.2). */
#pragma once

#include "services/mesh/ike/state.h"

/* Replaces `out` with the datagram of an unencrypted message. */
void init_auth_build_datagram(struct header header, const struct payload_writer *writer,
                              struct buffer *out);
/* Replaces `out` with a copy of a received datagram. */
void init_auth_copy_datagram(const struct header *header, struct buffer *out);
/* The payloads of IKE_SA_INIT that follow the SA payload. */
void init_auth_write_init(struct payload_writer *writer, struct sa *sa, const struct kex *kex);
/* What the peer's IKE_SA_INIT message lacks, to follow its name; or NULL. */
const char *init_auth_missing_feature(const struct payloads *payloads);

void init_auth_write_id(struct payload_writer *writer, uint8_t type, const struct ident *id);
void init_auth_sign(struct payload_writer *writer, const struct sa *sa);
/* Whether the AUTH payload is by this peer's key, for the identity that came with it and for
 * `init`, the datagram of the peer's IKE_SA_INIT message. */
bool init_auth_verify(const struct sa *sa, const struct ike_peer_state *peer,
                      const struct buffer *init, const struct payloads *payloads);
