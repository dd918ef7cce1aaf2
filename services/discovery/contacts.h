/* The paired nodes, and the hellos that keep their endpoints current. */
#pragma once

#include "lib/base/ratelimit.h"
#include "services/discovery/race.h"

/* Limits each thing that a beacon can provoke: hellos, questions and answers. */
#define CONTACTS_RATE ((struct ratelimit_rate){.burst = 20, .every_ms = 500})
#define CONTACTS_HINTS_MAX 4
#define CONTACTS_GATHER_MS 2        /* from a beacon to the hello that it causes */
#define CONTACTS_HELLOS_MAX 4       /* to one peer at once */
#define CONTACTS_REFRESH_MS 1100    /* the longest that `refresh` takes */
#define CONTACTS_BEACON_WAIT_MS 150 /* the shortest that it takes to give up */

struct contact {
    TAILQ_ENTRY(contact) link;
    struct discovery *discovery;
    struct msg_peer peer;
    struct arena arena; /* of `peer` */
    uint64_t card_stamp;
    bool learned;     /* `peer` is more than its card */
    int64_t believed; /* in ns: when the request began that `peer` comes from */

    struct race_place hints[CONTACTS_HINTS_MAX]; /* newest first */
    size_t hint_count;
    unsigned hellos;    /* under way */
    bool patient_hello; /* one of them waits for slow wires; the rest end soon */
    bool owed;          /* a hello is due when the limits allow */
    struct ratelimit ratelimit;
    LIST_HEAD(, refresh) refreshes;
};

/* Reads the peers file. What was learned of a peer is kept while its card stays the same. */
bool contacts_load(struct discovery *discovery, struct error *error);
/* Fails the calls that still wait. */
void contacts_free(struct discovery *discovery);
struct contact *contacts_by_key(const struct discovery *discovery, const char *tls_sha256);
/* The caller publishes the view. */
void contacts_set_peer(struct contact *contact, const struct msg_peer *peer);

void contacts_greet_all(struct discovery *discovery);
/* A beacon came from there. It is only a reason to say hello. */
void contacts_hint(struct contact *contact, const struct race_place *place);
void contacts_refresh(struct discovery *discovery, struct call *call);
