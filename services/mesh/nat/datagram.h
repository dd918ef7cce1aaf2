/* A probe or its reply on the underlay, and the keys of the round that it belongs to. It begins
 * with the non-ESP marker and an IKE SPI of zero, so it is neither ESP nor IKE. */
#pragma once

#include <openssl/types.h>

#include "services/mesh/nat/signal.h"

#define DATAGRAM_SIZE 40

/* For one direction. `id` finds the round, and names no node. */
struct datagram_key {
    uint8_t id[8], secret[32];
};

struct datagram {
    bool reply;
    enum nat_rank rank; /* in a reply: of the path, at the replier's end */
    uint8_t candidate;  /* the prober's number for the path */
    uint8_t copy;       /* and for this probe on it */
    unsigned hops;      /* a hop limit to send it with, or 0 */
};

/* A new X25519 key. Free it with EVP_PKEY_free. */
EVP_PKEY *datagram_new_secret(uint8_t public_key[SIGNAL_KEY_SIZE]);
/* False if the peer's key is not valid. */
bool datagram_derive_keys(EVP_PKEY *secret, const uint8_t ours[SIGNAL_KEY_SIZE],
                          const uint8_t theirs[SIGNAL_KEY_SIZE], struct datagram_key *sending,
                          struct datagram_key *receiving);

/* Whether this UDP payload has the form of one. */
bool datagram_is_probe(struct cursor bytes);
void datagram_write(const struct datagram *datagram, const struct datagram_key *key,
                    uint8_t out[DATAGRAM_SIZE]);
/* False unless it was written with this key. */
bool datagram_read(struct cursor bytes, const struct datagram_key *key, struct datagram *out);
