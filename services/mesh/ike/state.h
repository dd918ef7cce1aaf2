/* What the files of this folder share.
 *
 * A party is a peer. It has one session that sends and, briefly, a spare. A session is a line of
 * IKE SAs, each the rekey of the last, and the children that they made; so an IKE rekey moves no
 * child. Handlers change states, and ike_tick starts whatever requests the states call for. A
 * handler marks a party's SA as SA_GONE and leaves it to ike_tick, so its pointers stay good. */
#pragma once

#include <sys/queue.h>

#include "lib/base/ratelimit.h"
#include "services/mesh/ike/envelope.h"
#include "services/mesh/ike/ident.h"
#include "services/mesh/ike/ike.h"
#include "services/mesh/ike/kex.h"
#include "services/mesh/ike/nonce.h"
#include "services/mesh/ike/prf.h"
#include "services/mesh/ike/proposal.h"

#define PROBLEM_SIZE 320
#define SA_BUCKETS 256

enum purpose {
    ASK_INIT,
    ASK_AUTH,
    ASK_REKEY_CHILD,
    ASK_REKEY_IKE,
    ASK_DELETE_CHILDREN,
    ASK_DELETE_IKE,
    ASK_LIVENESS,
};

/* Our one outstanding request. */
struct request {
    enum purpose purpose;
    struct buffer datagrams;
    int64_t started, repeat_at, interval;
    unsigned repeats;
    struct kex kex;
    struct nonce nonce;
    uint64_t spi;       /* ours, for the SA that it makes */
    uint32_t old_child; /* the inbound SPI of the child that it rekeys */
    struct tunnel_selectors local, remote;
    struct nonce rival;   /* the lower nonce of the peer's rekey of the same SA, if they collided */
    uint32_t rival_child; /* the inbound SPI of the child that that rekey made */
};

enum sa_state {
    SA_DIALLING,  /* IKE_SA_INIT is due at `start`, or has been sent */
    SA_ANSWERED,  /* waits for its turn to send IKE_AUTH */
    SA_PROVING,   /* has sent it */
    SA_HALF_OPEN, /* a stranger's, which waits for IKE_AUTH */
    SA_LIVE,      /* leads a session */
    SA_REPLACED,  /* rekeyed, and the peer's to delete */
    SA_CLOSING,   /* ours to delete */
    SA_CLOSED,    /* only repeats its last response */
    SA_GONE,
};

/* An initiator's SA is on its peer's list from the start, whoever turns out to answer. Until this
 * is SA_AUTH_VERIFIED, the other end is not that peer. */
enum sa_auth {
    SA_AUTH_PENDING,
    SA_AUTH_VERIFIED,
    SA_AUTH_FAILED,
};

struct sa {
    TAILQ_ENTRY(sa) link; /* among its party's, or the strangers' */
    LIST_ENTRY(sa) bucket;
    struct ike *ike;
    struct party *party;     /* NULL for a stranger's */
    struct session *session; /* NULL before and after */
    enum sa_state state;
    enum sa_auth auth;
    uint64_t serial; /* orders the births of SAs, sessions and children */
    int64_t start, rekey_at;
    int64_t until;           /* when this state ends at the latest */
    struct tunnel_path path; /* while it has no session */
    int64_t round_trip;

    bool initiator;
    bool fragments; /* both ends have offered them */
    uint64_t spi_i, spi_r;
    struct proposal suite;
    uint8_t sk_d[PRF_SIZE_MAX], sk_pi[PRF_SIZE_MAX], sk_pr[PRF_SIZE_MAX];
    struct envelope_key in, out;

    /* Of the first exchanges. */
    struct nonce nonce_i, nonce_r;
    struct buffer init_request, init_response, cookie;
    unsigned restarts;
    struct ratelimit answer_allowance; /* of responses, which anyone can send (RFC 7296 2.4) */
    bool second_try; /* it replaces a dial that may have signed another form of its request */

    uint64_t asked, answered; /* how many requests each way, and so the next message ids */
    struct request *request;  /* or NULL */
    struct buffer response;
    struct ratelimit repeat_allowance[2]; /* to elsewhere, and to the SA's own path */
    struct envelope_pile requests, responses;
    int64_t requests_until; /* when the fragments of a request are given up */
};
TAILQ_HEAD(sas, sa);

struct session {
    struct party *party;
    struct sa *sa;
    uint64_t serial;
    bool dialled;
    uint64_t first_spi; /* the initiator's, of its first SA */
    struct tunnel_path path;
    int64_t heard, spoke;
    int64_t spare_until;
    bool silent;
    uint16_t child_group, ike_group; /* to guess at the next rekey */
    struct child *sender;
};

enum child_state {
    CHILD_UNUSED,
    CHILD_LIVE,
    CHILD_REPLACED, /* the peer's to delete */
    CHILD_DOOMED,   /* ours to delete */
    CHILD_DELETING,
    CHILD_LINGERING, /* deleted, but packets may be on their way */
};

struct child {
    enum child_state state;
    struct session *session; /* NULL unless it is between LIVE and DELETING */
    uint64_t serial;
    int64_t rekey_at, expires, used_since;
    int64_t until; /* the end of REPLACED or LINGERING */
    bool worn;     /* its sequence numbers have brought its rekey forward */
    struct tunnel_child keys;
};

struct party {
    struct ike *ike;
    unsigned tunnel;
    uint8_t key[OVERLAY_KEY_SIZE];
    struct ident local_id, remote_id;
    struct sas sas; /* oldest first */
    struct session *session, *spare;
    struct child children[IKE_CHILDREN_MAX];
    int64_t sent; /* when the last ESP packet left */

    struct tunnel_path dialled[IKE_PATHS_MAX];
    size_t dialled_count;
    struct ratelimit exchange_allowance; /* of those who receive at its addresses */
    struct ratelimit request_allowance, rekey_allowance, session_allowance; /* its own */

    struct ike_status status;
    char problem[PROBLEM_SIZE], suite[48];
    int64_t problem_at;
    bool changed;
};

struct doorman {
    uint8_t secret[32];
    uint64_t seed;
    /* Allowances: of answers by address and port, of key exchanges by address, and the common
     * ones. */
    struct ratelimit answers[IKE_SOURCES], sources[IKE_SOURCES];
    struct ratelimit unproven, busy, quiet;
};

struct ike {
    EVP_PKEY *key;
    uint8_t public_key[OVERLAY_KEY_SIZE];
    struct ike_hooks hooks;
    struct taste taste;
    void (*random)(void *out, size_t size);
    int64_t child_ms, ike_ms;

    int64_t now, wake;
    bool acted; /* this pass of ike_tick did something, so another is due */
    uint64_t serial;
    struct party *parties[TUNNELS_MAX];
    struct sas strangers; /* oldest first */
    LIST_HEAD(, sa) buckets[SA_BUCKETS];
    struct doorman doorman;
    struct ike_counters counters;
    char refusal[PROBLEM_SIZE];
    uint64_t child_collisions, ike_collisions, dial_collisions; /* for the tests */
};

/* Whether the time has come. The caller then acts so that it is due no more; else it is woken. */
static inline bool state_due(struct ike *ike, int64_t when)
{
    if (when <= ike->now)
        return ike->acted = true;
    ike->wake = when < ike->wake ? when : ike->wake;
    return false;
}

static inline int64_t state_later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t state_sooner(int64_t a, int64_t b)
{
    return a < b ? a : b;
}
