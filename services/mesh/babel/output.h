/* Sends TLVs to a neighbour. */
#pragma once

#include "services/mesh/babel/state.h"

/* Adds to the packet that output_flush sends to its own address. */
void output_unicast(struct babel *babel, struct neighbour *neighbour, const struct tlv *tlv);
void output_flush(struct babel *babel, struct neighbour *neighbour);
void output_multicast(struct babel *babel, const struct neighbour *neighbour,
                      struct tlv_writer *writer);
