/* The far end of one tunnel: whether it is there, and what the link costs (3.4). */
#pragma once

#include "services/mesh/babel/state.h"

struct neighbour *neighbour_new(struct babel *babel, unsigned tunnel);
/* Forgets its routes too. */
void neighbour_free(struct babel *babel, struct neighbour *neighbour);

/* For each packet, before its TLVs. */
void neighbour_heard(struct babel *babel, struct neighbour *neighbour,
                     const struct address *sender);
void neighbour_hello(struct babel *babel, struct neighbour *neighbour, const struct tlv *hello);
void neighbour_ihu(struct babel *babel, struct neighbour *neighbour, const struct tlv *ihu);
/* A packet's Hello and IHU together; either may be blank. */
void neighbour_stamps(struct babel *babel, struct neighbour *neighbour, const struct tlv *hello,
                      const struct tlv *ihu, int64_t arrived);
void neighbour_hello_soon(struct babel *babel, struct neighbour *neighbour);
/* Returns when to call again. */
int64_t neighbour_tick(struct babel *babel, struct neighbour *neighbour);
