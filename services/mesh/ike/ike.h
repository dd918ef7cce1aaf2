/* IKEv2 for all of a node's tunnels, in both roles. No I/O: datagrams and the time go in, and
 * datagrams, keys and the next deadline come out. Times are milliseconds. For one thread. */
#pragma once

#include <openssl/types.h>

#include "lib/base/error.h"
#include "proto/overlay.h"
#include "services/mesh/ike/types.h"

struct ike;

struct ike_peer {
    uint8_t key[OVERLAY_KEY_SIZE];
    /* An FQDN, a mail or IP address, a DN (it has a '='), or keyid:HEX. NULL for the key id of that
     * end's key. */
    const char *local_id, *remote_id;
};

/* Holds a reference to `key`. */
struct ike *ike_new(EVP_PKEY *key, const struct ike_hooks *hooks);
/* Tells each peer that its session ends, without waiting for an answer. */
void ike_free(struct ike *ike);
/* 0 is the default. A shorter one also applies to the keys in use, counted from now. */
void ike_set_lifetimes(struct ike *ike, int64_t child_ms, int64_t ike_ms);

/* Whether ike_add_peer would take this as an identity. Fails with FAULT_USAGE. */
bool ike_check_id(const char *id, struct error *error);
/* Copies `config`, whose identities have been checked. */
void ike_add_peer(struct ike *ike, unsigned tunnel, const struct ike_peer *config);
/* Ends its sessions, tells the peer once, and removes its children at once. */
void ike_remove_peer(struct ike *ike, unsigned tunnel, int64_t now);

/* Starts a session unless the tunnel is up. The paths are tried best first, a little apart, and the
 * first on which the peer proves itself is used. A path is tried for a few seconds, or until a call
 * that leaves it out. A silent session stays until the new one is up. */
void ike_initiate(struct ike *ike, unsigned tunnel, const struct tunnel_path *paths, size_t count,
                  int64_t now);
/* A UDP payload that starts with the non-ESP marker, from anyone. */
void ike_receive(struct ike *ike, const struct tunnel_path *path, const uint8_t *bytes, size_t size,
                 int64_t now);

/* What the dataplane has seen of a tunnel. */
struct ike_traffic {
    int64_t heard, sent; /* the last authentic ESP packet in, and the last out */
    uint64_t sequence;   /* the highest in use, either way, on the child that sends */
};
void ike_note_traffic(struct ike *ike, unsigned tunnel, const struct ike_traffic *traffic);
/* The newest authentic ESP packet came by another path. */
void ike_note_path(struct ike *ike, unsigned tunnel, const struct tunnel_path *path, int64_t now);
/* Sends one liveness check on each of these paths. If the answer comes by one, the tunnel moves
 * there. False if it is not up, or has a request outstanding. */
bool ike_try_paths(struct ike *ike, unsigned tunnel, const struct tunnel_path *paths, size_t count,
                   int64_t now);

/* Does what is due, and returns when to call again. Call it after each of the others too. */
int64_t ike_tick(struct ike *ike, int64_t now);

/* The strings are valid until the next call that is not const. */
struct ike_status ike_status(const struct ike *ike, unsigned tunnel);
struct ike_counters ike_counters(const struct ike *ike);
