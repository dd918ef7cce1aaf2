/* The keys of an IKE SA and of its children. */
#pragma once

#include "services/mesh/ike/children.h"

/* From the SA's SPIs, suite and nonces (RFC 7296 2.14); with `old`, as its rekey (2.18). False if
 * the peer's key exchange value is bad. */
bool keying_sa(struct sa *sa, const struct sa *old, const struct kex *kex, struct cursor theirs);
/* Fills in the two keys (2.17). */
void keying_child(const struct sa *sa, const struct terms *terms, struct tunnel_child *keys);
