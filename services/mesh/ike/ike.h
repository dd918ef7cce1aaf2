/* IKEv2 for all of a node's tunnels, in both roles. No I/O: datagrams and the time go in, and
 * datagrams, keys and the next deadline come out. Times are milliseconds. For one thread. */
#pragma once

#include <openssl/types.h>

#include "lib/base/error.h"
#include "proto/overlay.h"
#include "services/mesh/common/tunnel.h"

struct ike;

/* None of these may call back into ike. */
struct ike_hooks {
    /* A whole UDP payload: the non-ESP marker and a message, or a NAT keepalive. */
    void (*send)(void *context, const struct tunnel_path *path, const uint8_t *bytes, size_t size);
    /* Accept this child's packets from now on. A tunnel has IKE_CHILDREN_MAX at most. */
    void (*child_add)(void *context, unsigned tunnel, const struct tunnel_child *child);
    /* Send with this child from now on. */
    void (*child_use)(void *context, unsigned tunnel, const struct tunnel_child *child);
    /* Called late enough for the packets that were on their way. */
    void (*child_remove)(void *context, unsigned tunnel, uint32_t spi_in);
    /* Where the tunnel's packets go. Called before the first child_use. */
    void (*moved)(void *context, unsigned tunnel, const struct tunnel_path *path);
    /* ike_status has another state or problem, or a new session replaced the old. */
    void (*changed)(void *context, unsigned tunnel);
    void *context;
};

#define IKE_CHILDREN_MAX 8

struct ike_peer {
    uint8_t key[OVERLAY_KEY_SIZE];
    /* An FQDN, a mail or IP address, a DN (it has a '='), or keyid:HEX. NULL for the key id of that
     * end's key. */
    const char *local_id, *remote_id;
};

enum ike_state {
    IKE_DOWN,
    IKE_UP,
    IKE_SILENT, /* the keys are kept, but a liveness check is overdue: worth dialling again */
};

struct ike_status {
    enum ike_state state;
    const char *problem;     /* why the last attempt or session ended, for a person; or "" */
    const char *suite;       /* such as "aes256gcm16-prfsha256-x25519", or "" */
    struct tunnel_path path; /* unless down */
    int64_t since;
    uint64_t sessions, child_rekeys, ike_rekeys;
};

struct ike_counters {
    uint64_t malformed, refused, cookies;
    uint64_t half_open;  /* now, where the others count up */
    const char *refusal; /* who was last refused and why, for a person; or "" */
};

/* Holds a reference to `key`. */
struct ike *ike_new(EVP_PKEY *key, const struct ike_hooks *hooks);
/* Tells each peer that its session ends, without waiting for an answer. */
void ike_free(struct ike *ike);
/* 0 is the default. A shorter one also applies to the keys in use, counted from now. */
void ike_set_lifetimes(struct ike *ike, int64_t child_ms, int64_t ike_ms);

/* Whether ike_add_peer would take this as an identity. Fails with FAULT_USAGE. */
bool ike_check_id(const char *id, struct error *error);
/* Copies `peer`, whose identities have been checked. */
void ike_add_peer(struct ike *ike, unsigned tunnel, const struct ike_peer *peer);
/* Ends its sessions, tells the peer once, and removes its children at once. */
void ike_remove_peer(struct ike *ike, unsigned tunnel, int64_t now);

/* Starts a session unless the tunnel is up. The paths are tried best first, a little apart, and the
 * first on which the peer proves itself is used. A path is tried for a few seconds, or until a call
 * that leaves it out. A silent session stays until the new one is up. */
#define IKE_PATHS_MAX 16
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

/* Does what is due, and returns when to call again. Call it after each of the others too. */
int64_t ike_tick(struct ike *ike, int64_t now);

/* The strings are valid until the next call that is not const. */
struct ike_status ike_status(const struct ike *ike, unsigned tunnel);
struct ike_counters ike_counters(const struct ike *ike);
