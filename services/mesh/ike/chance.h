/* Everything that is drawn at random. */
#pragma once

#include "services/mesh/ike/state.h"

struct nonce chance_nonce(struct ike *ike);
void chance_kex(struct ike *ike, uint16_t group, struct kex *out);
/* Neither is in use on this node, nor promised in a request. */
uint64_t chance_ike_spi(struct ike *ike);
uint32_t chance_child_spi(struct ike *ike);
/* When to rekey keys made now, and when they end. */
int64_t chance_rekey_time(struct ike *ike, int64_t lifetime);
int64_t chance_end_time(const struct ike *ike, int64_t lifetime);
/* When to try a rekey again that met this error. */
int64_t chance_retry_time(struct ike *ike, uint16_t error);
