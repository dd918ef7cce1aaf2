/* Random nonces, private values, SPIs and timer jitter. */
#pragma once

#include "services/mesh/ike/state.h"

struct nonce random_nonce(struct ike *ike);
void random_kex(struct ike *ike, uint16_t group, struct kex *out);
/* Neither is in use on this node, nor promised in a request. */
uint64_t random_ike_spi(struct ike *ike);
uint32_t random_child_spi(struct ike *ike);
/* When to rekey keys made now. */
int64_t random_rekey_time(struct ike *ike, int64_t lifetime);
/* When to try a rekey again that met this error. */
int64_t random_retry_time(struct ike *ike, uint16_t error);
