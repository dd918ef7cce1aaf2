/* The state that the files of this folder share.
 *
 * A peer has one session that carries its traffic and, briefly, a spare one. A session is a chain
 * of IKE SAs, each the rekey of the last, together with their child SAs; so an IKE rekey moves no
 * child. Message handlers only change states, and timers.c sends the requests that the states call
 * for. A handler never frees a peer's SA: it sets SA_DEAD, so that pointers to it stay valid. */
#pragma once

#include <sys/queue.h>

#include "lib/base/ratelimit.h"
#include "services/mesh/ike/crypto.h"
#include "services/mesh/ike/ident.h"
#include "services/mesh/ike/kem.h"
#include "services/mesh/ike/proposal.h"
#include "services/mesh/ike/sk_payload.h"
#include "services/mesh/ike/types.h"

#define PROBLEM_SIZE 320
#define SA_BUCKETS 256

enum request_type {
    REQUEST_INIT,
    REQUEST_INTERMEDIATE,
    REQUEST_AUTH,
    REQUEST_REKEY_CHILD,
    REQUEST_REKEY_IKE,
    REQUEST_FOLLOWUP, /* the second key exchange of that rekey */
    REQUEST_DELETE_CHILDREN,
    REQUEST_DELETE_IKE,
    REQUEST_LIVENESS,
};

/* What the CREATE_CHILD_SA exchange of an IKE SA's rekey has agreed on. */
struct rekey_params {
    uint64_t spi; /* ours */
    struct proposal suite;
    struct nonce ours, theirs;
    uint8_t shared[KEX_SECRET_SIZE];
};

/* Our one outstanding request. */
struct request {
    enum request_type type;
    struct buffer datagrams;
    int64_t started, retransmit_at, interval;
    unsigned retransmits;
    bool elsewhere; /* its first copy tried other paths */
    struct kex kex;
    struct kem *kem;
    struct rekey_params rekey; /* for REQUEST_FOLLOWUP */
    struct nonce nonce;
    uint64_t spi;       /* ours, for the SA that it makes */
    uint32_t old_child; /* the inbound SPI of the child that it rekeys */
    struct tunnel_selectors local, remote;
    struct nonce collision_nonce; /* the lower nonce of a colliding rekey by the peer */
    uint32_t collision_child;     /* the inbound SPI of the child that it made */
    bool collision_counted;       /* it made an IKE SA at once */
};

enum sa_state {
    SA_INITIATING,        /* IKE_SA_INIT is due at `start`, or has been sent */
    SA_INTERMEDIATE_SENT, /* waits for the response to IKE_INTERMEDIATE */
    SA_AUTH_QUEUED,       /* waits for other paths before it sends IKE_AUTH */
    SA_AUTH_SENT,         /* waits for the response to IKE_AUTH */
    SA_HALF_OPEN,         /* has answered IKE_SA_INIT, and waits for IKE_AUTH */
    SA_ESTABLISHED,       /* the current SA of a session */
    SA_REKEYED,           /* rekeyed; the peer should delete it */
    SA_CLOSING,           /* we should delete it */
    SA_CLOSED,            /* only retransmits its last response */
    SA_DEAD,
};

/* An initiator's SA is on its peer's list from the start, whoever turns out to answer. Until this
 * is AUTH_VERIFIED, nothing that the other end does may count as that peer's. */
enum sa_auth {
    AUTH_PENDING,
    AUTH_VERIFIED,
    AUTH_REJECTED,
};

struct sa {
    TAILQ_ENTRY(sa) link; /* in its peer's list, or in `half_open` */
    LIST_ENTRY(sa) bucket;
    struct ike *ike;
    struct ike_peer_state *peer; /* NULL until a responder's IKE_AUTH succeeds */
    struct session *session;     /* NULL unless it belongs to one now */
    enum sa_state state;
    enum sa_auth auth;
    uint64_t serial; /* orders SAs, sessions and children by creation */
    int64_t start, rekey_at;
    int64_t until;           /* when this state ends at the latest */
    struct tunnel_path path; /* while it has no session */
    int64_t round_trip;

    bool initiator;
    bool fragments; /* both ends support IKE fragmentation */
    uint64_t spi_i, spi_r;
    struct proposal suite;
    uint8_t sk_d[PRF_SIZE_MAX], sk_pi[PRF_SIZE_MAX], sk_pr[PRF_SIZE_MAX];
    struct sk_payload_key in, out;

    /* For IKE_SA_INIT and IKE_AUTH. */
    struct nonce nonce_i, nonce_r;
    struct buffer init_request, init_response, cookie;
    unsigned restarts;
    struct ratelimit init_response_limit; /* anyone can send an IKE_SA_INIT response (2.4) */
    bool second_try;                      /* the first try was refused after a cookie */

    /* For IKE_INTERMEDIATE. */
    bool intermediate_done;
    uint8_t int_auth_i[PRF_SIZE_MAX], int_auth_r[PRF_SIZE_MAX];
    struct sk_payload_key first_in; /* from before it, for a repeat of its request */

    /* The peer's rekey, while that waits for its IKE_FOLLOWUP_KE. Otherwise its `spi` is 0. */
    struct rekey_params peer_rekey;
    int64_t peer_rekey_until;

    uint64_t next_id_out, next_id_in; /* of the next request, in each direction */
    struct request *request;          /* or NULL */
    struct buffer response;
    struct ratelimit retransmit_limit[2]; /* to elsewhere, and to the SA's own path */
    struct sk_payload_fragments requests, responses;
    int64_t requests_until; /* when an incomplete request is dropped */
};
TAILQ_HEAD(sas, sa);

struct session {
    struct ike_peer_state *peer;
    struct sa *sa;
    uint64_t serial;
    bool initiated;
    uint64_t first_spi; /* the initiator's, of its first SA */
    struct tunnel_path path;
    int64_t heard, last_sent;
    int64_t spare_until;
    bool silent;
    uint16_t child_group, ike_group; /* the Diffie-Hellman groups to try at the next rekey */
    struct child_sa *sender;
};

enum child_state {
    CHILD_UNUSED,
    CHILD_INSTALLED,
    CHILD_REKEYED,    /* rekeyed; the peer should delete it */
    CHILD_DELETE_DUE, /* we should delete it */
    CHILD_DELETING,
    CHILD_LINGERING, /* deleted, but packets may be on their way */
};

struct child_sa {
    enum child_state state;
    struct session *session; /* NULL when unused or lingering */
    uint64_t serial;
    int64_t rekey_at, expires, used_since;
    int64_t until;        /* the end of CHILD_REKEYED or CHILD_LINGERING */
    bool low_on_sequence; /* so its rekey has been brought forward */
    struct tunnel_child keys;
};

struct ike_peer_state {
    struct ike *ike;
    unsigned tunnel;
    uint8_t key[OVERLAY_KEY_SIZE];
    struct ident local_id, remote_id;
    struct sas sas; /* oldest first */
    struct session *session, *spare;
    struct child_sa children[IKE_CHILDREN_MAX];
    int64_t sent; /* when the last ESP packet left */

    struct tunnel_path paths[IKE_PATHS_MAX]; /* those last given to the initiator */
    size_t path_count;
    struct ratelimit exchange_limit; /* for requests with a cookie from its addresses */
    struct ratelimit request_limit, rekey_limit, session_limit; /* once authenticated */

    struct ike_status status;
    char problem[PROBLEM_SIZE], suite[48];
    int64_t problem_at;
    bool changed;
};

struct dos_guard {
    uint8_t secret[32];
    uint64_t seed;
    struct ratelimit replies[IKE_SOURCES];        /* by address and port */
    struct ratelimit exchanges[IKE_SOURCES];      /* key exchanges, by address */
    struct ratelimit cookieless, shared, reserve; /* key exchanges, for all */
};

struct ike {
    EVP_PKEY *key;
    uint8_t public_key[OVERLAY_KEY_SIZE];
    struct ike_hooks hooks;
    struct algorithms algorithms;
    void (*random)(void *out, size_t size);
    int64_t child_ms, ike_ms;

    int64_t now, wake;
    bool acted; /* so ike_tick must make another pass */
    uint64_t serial;
    struct ike_peer_state *peers[TUNNELS_MAX];
    struct sas half_open; /* oldest first */
    LIST_HEAD(, sa) buckets[SA_BUCKETS];
    struct dos_guard dos_guard;
    struct ike_counters counters;
    char refusal[PROBLEM_SIZE];
    uint64_t child_collisions, ike_collisions, init_collisions; /* for the tests */
};

/* Whether `when` has passed. If so, the caller must act so that it is no longer due. If not,
 * ike_tick will ask to be called by then. */
static inline bool state_due(struct ike *ike, int64_t when)
{
    if (when <= ike->now)
        return ike->acted = true;
    ike->wake = when < ike->wake ? when : ike->wake;
    return false;
}

/* Counts one event against a rate limit. False if that is used up. */
static inline bool state_allows(const struct ike *ike, struct ratelimit *limit,
                                struct ratelimit_rate rate)
{
    return ratelimit_take(limit, rate, ike->now) == 0;
}

static inline int64_t state_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t state_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* When keys made now end, if no rekey succeeds. */
static inline int64_t state_expiry_time(const struct ike *ike, int64_t lifetime)
{
    return ike->now + lifetime + state_max(lifetime / 10, IKE_GRACE_MS);
}
