/* What one end of a session can do, beyond version 1 of the stream protocol. The first frames name
 * each end's features, and those that the job needs of the other end. No I/O. */
#pragma once

#include "proto/messages.h"

enum feature_bit {
#define FEATURE(id, name) FEATURE_BIT_##id,
#include "proto/features.def"
#undef FEATURE
};

enum feature {
#define FEATURE(id, name) FEATURE_##id = 1 << FEATURE_BIT_##id,
#include "proto/features.def"
#undef FEATURE
};

/* Fills in this release's features, and `needs`, a set of them. */
void features_offer(unsigned needs, struct msg_terms *out, struct arena *arena);
/* Those of the other end's features that this release knows. */
unsigned features_of(const struct msg_terms *theirs);
/* Fails with CAUSE_PEER_TOO_OLD if the other end, `peer`, lacks one of `needs`. */
bool features_check_theirs(const struct msg_terms *theirs, unsigned needs, const char *peer,
                           struct error *error);
/* The same if this node, `node`, lacks one that the other end needs. */
bool features_check_ours(const struct msg_terms *theirs, const char *node, struct error *error);
