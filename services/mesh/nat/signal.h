/* The messages that nodes exchange inside the mesh to find direct paths.
 * docs/internals/mesh-nat.md has their layout. */
#pragma once

#include <openssl/types.h>

#include "lib/base/buffer.h"
#include "lib/base/cursor.h"
#include "proto/overlay.h"
#include "services/mesh/nat/types.h"

#define SIGNAL_PROTOCOL 253 /* the IPv6 next header (RFC 3692) */
#define SIGNAL_SIZE_MAX 400
#define SIGNAL_KEY_SIZE 32

enum signal_type {
    /* These go through one tunnel, which shows who sent them. */
    SIGNAL_SEEN = 1, /* your packets come from `endpoint`; repeat `number` */
    SIGNAL_CONFIRM,
    SIGNAL_WHERE, /* is `node` at the address of `endpoint`? */
    SIGNAL_THERE,
    /* These may be relayed, and are signed. */
    SIGNAL_OFFER,
    SIGNAL_ANSWER,
};

enum signal_flag {
    SIGNAL_DOWN = 1,   /* the offer is for a tunnel that does not work */
    SIGNAL_SEARCH = 2, /* this end can search for a port now */
    SIGNAL_RETRY = 4,  /* an earlier round found nothing */
    SIGNAL_OFF = 8,    /* refused: hole punching is turned off */
    SIGNAL_BUSY = 16,  /* refused: too many rounds */
};

struct signal {
    enum signal_type type;
    uint64_t number;              /* a cookie; or the offer's serial, also in its answer */
    uint64_t node;                /* a prefix: who is asked about, or whom the offer is for */
    struct nat_endpoint endpoint; /* in an offer or answer, the sender's outside one if known */

    /* Only in an offer or answer. */
    unsigned flags;
    enum nat_kind kind;
    uint8_t key[SIGNAL_KEY_SIZE]; /* X25519, for this round */
    struct nat_endpoint endpoints[NAT_ENDPOINTS_MAX];
    size_t count;
};

static inline bool signal_is_signed(enum signal_type type)
{
    return type >= SIGNAL_OFFER;
}

/* Appends to an empty buffer. `key` is this node's mesh key. */
void signal_write(const struct signal *signal, EVP_PKEY *key, struct buffer *out);
/* Does not check the signature. */
bool signal_read(struct cursor bytes, struct signal *out);
/* For an offer or answer that signal_read has taken. */
bool signal_verify(struct cursor bytes, const uint8_t key[OVERLAY_KEY_SIZE]);
