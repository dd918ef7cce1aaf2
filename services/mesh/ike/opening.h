/* What both roles put into IKE_SA_INIT and IKE_AUTH, and look for there (RFC 7296 1.2). */
#pragma once

#include "services/mesh/ike/state.h"

/* Replaces `out` with the datagram of an IKE_SA_INIT message. */
void opening_frame(struct header header, const struct draft *draft, struct buffer *out);
/* The same for one that has arrived. */
void opening_keep(const struct header *header, struct buffer *out);
/* All that follows the SA payload. */
void opening_write(struct draft *draft, struct sa *sa, const struct kex *kex);
/* What the peer's IKE_SA_INIT message lacks, to follow its name; or NULL. */
const char *opening_lack(const struct payloads *payloads);

void opening_write_id(struct draft *draft, uint8_t type, const struct ident *id);
void opening_write_proof(struct draft *draft, const struct sa *sa);
/* Whether the AUTH payload is by this party's key, for the identity that came with it and for
 * `init`, the datagram of the peer's IKE_SA_INIT message. */
bool opening_check_proof(const struct sa *sa, const struct party *party, const struct buffer *init,
                         const struct payloads *payloads);
