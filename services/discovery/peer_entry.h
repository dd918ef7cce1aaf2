/* What discovery holds of one peer. For the loop's thread only. */
#pragma once

#include "lib/base/ratelimit.h"
#include "services/discovery/parallel_get.h"
#include "services/discovery/resolve.h"

#define PEER_ENTRY_HINTS_MAX 4

struct peer_entry {
    TAILQ_ENTRY(peer_entry) link;
    struct discovery *discovery;
    struct msg_peer peer;
    struct msg_peer shown; /* the same, with the endpoints of its `at` */
    struct arena arena;    /* of those */
    struct resolved at;
    int64_t resolve_after; /* clock_ms */
    unsigned storing;      /* what its hellos introduced */
    bool news_due;         /* those whom we introduce to it have changed */
    uint64_t card_stamp;
    bool learned;       /* `peer` is more than its card */
    int64_t learned_at; /* in ns: when the request began that `peer` comes from */

    struct peer_address hints[PEER_ENTRY_HINTS_MAX]; /* newest first */
    size_t hint_count;
    unsigned hellos;    /* under way */
    bool patient_hello; /* one of them waits for slow wires; the rest end soon */
    bool hello_due;     /* a hello is due when the limits allow */
    struct ratelimit ratelimit;
    LIST_HEAD(, refresh) refreshes;
};

struct peer_entry *peer_entry_find(const struct discovery *discovery, const char *tls_sha256);
/* `card` has what the peers file says of it, and `peer` where it is. */
void peer_entry_set(struct peer_entry *entry, const struct msg_peer *card, struct msg_peer peer);
