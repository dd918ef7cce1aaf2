/* What IKE reports to its owner. */
#pragma once

#include "lib/base/error.h"
#include "services/mesh/common/tunnel.h"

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
#define IKE_PATHS_MAX 16

enum ike_state {
    IKE_DOWN,
    IKE_UP,
    IKE_SILENT, /* a liveness check is overdue; the keys are kept, but initiate again */
};

struct ike_status {
    enum ike_state state;
    const char *problem; /* why the last attempt or session ended, for a person; or "" */
    enum cause cause;    /* of `problem`: CAUSE_UNTRUSTED for a key or identity, CAUSE_TIMED_OUT, or
                            another */
    const char *suite;   /* such as "aes256gcm16-prfsha256-x25519", or "" */
    const char *key_exchange; /* unless down: such as "X25519 + ML-KEM-768"; a constant */
    struct tunnel_path path;  /* unless down */
    int64_t since;
    uint64_t sessions, child_rekeys, ike_rekeys;
};

struct ike_counters {
    uint64_t malformed, refused, cookies;
    uint64_t half_open;  /* now, where the others count up */
    const char *refusal; /* who was last refused and why, for a person; or "" */
};
