/* What the parts of the gateway share.
 *
 * The loop's thread accepts, admits, does the TLS handshake and waits for a whole request head
 * (listeners.c, accept.c), so a client that idles or sends garbage costs no thread. The connection
 * then gets a thread, which gives the plaintext to libmicrohttpd for one request (http.c) and, if
 * that was an upgrade, carries the stream (stream.c, tls_proxy.c). */
#pragma once

#include <openssl/types.h>
#include <pthread.h>
#include <sys/queue.h>

#include "lib/base/ratelimit.h"
#include "lib/daemon/daemon.h"
#include "lib/node/identity.h"
#include "proto/card.h"
#include "services/gateway/admission.h"
#include "services/gateway/known_addrs.h"
#include "services/gateway/limits.h"
#include "services/gateway/ticket_keys.h"

#define GATEWAY_JOBS_REMEMBERED 256

struct invite {
    char secret[CARD_SECRET_LENGTH + 1];
    int64_t expires;
    char name[LIMIT_NAME + 1]; /* for the joiner, or "" */
};

/* Those that can still be used. They live only in memory. Start from {0}. */
struct invites {
    struct invite items[INVITATIONS_MAX];
};

/* At the limit it replaces the one that expires first. */
void invites_add(struct invites *invites, const struct invite *invite);
/* Moves the live invitation with this secret to `out`, so that nobody else can use it. */
bool invites_take(struct invites *invites, const char *secret, int64_t now, struct invite *out);
size_t invites_count(const struct invites *invites, int64_t now);

/* Why a client was turned away. */
enum refusal {
    REFUSAL_UNKNOWN_LINK,
    REFUSAL_NOT_PRIVATE,
    REFUSAL_NEEDS_TLS,
    REFUSAL_NOT_ADVERTISED,
    REFUSAL_HANDSHAKE,
    REFUSAL_BAD_REQUEST,
    REFUSAL_TOO_SLOW,
    REFUSAL_TOO_MANY,
    REFUSAL_NOT_PAIRED,
    REFUSAL_TICKET,
    REFUSAL_INVITATION,
    REFUSAL_COUNT,
};

/* Each reason has its own limit on log lines, so that a flood of one kind hides no other. */
struct refusals {
    _Atomic uint64_t counts[REFUSAL_COUNT];
    struct log_limit limits[REFUSAL_COUNT];
};

const char *refusal_name(enum refusal reason);
/* Counts and logs one, from any thread. */
void refusal_note(struct refusals *refusals, enum refusal reason, const struct conn_info *info,
                  const struct admission *admission, const char *why);

struct gateway {
    struct daemon *daemon;
    struct identity identity;
    SSL_CTX *tls;
    struct ticket_keys *ticket_keys;
    struct http *http;
    struct refusals refusals;
    _Atomic uint64_t accepted, streams;

    /* The loop's alone. */
    struct listeners *listeners;
    TAILQ_HEAD(, connection) connections; /* oldest first */
    bool sweeping;
    struct known_addrs known;
    struct ratelimit handshakes; /* of unknown clients */

    /* Guards the rest. Only the loop changes the view and the config, so it reads them freely. */
    pthread_mutex_t lock;
    struct config *config;
    struct msg_view view;
    struct arena view_arena;
    uint64_t view_source;           /* the instance of discovery that it came from, or 0 */
    LIST_HEAD(, connection) proven; /* those that have shown a ticket */
    struct invites invites;
    char jobs[GATEWAY_JOBS_REMEMBERED][LIMIT_WORD + LIMIT_INTERFACE + 2]; /* already logged */
    size_t next_job;
};

/* For the loop. */
void gateway_set_view(struct gateway *gateway, const struct msg_view *view);
void gateway_set_config(struct gateway *gateway, struct config *config);
bool gateway_view_is_live(const struct gateway *gateway);
struct admission gateway_admit(const struct gateway *gateway, const struct conn_info *info);

/* For any thread. */
/* This node as others should know it. */
struct msg_peer gateway_describe(struct gateway *gateway, struct arena *arena);
uint64_t gateway_ticket_lifetime(struct gateway *gateway);
bool gateway_has_invitation(struct gateway *gateway);
/* Has discovery ask them for their peers, and waits for that for INTRODUCTIONS_MS at most. */
void gateway_ask_introducers(struct gateway *gateway);
/* True the first time that a job is seen on an interface. */
bool gateway_job_is_new(struct gateway *gateway, const char *job, const char *interface);
/* admission_moves_plain, for `peer` or with NULL for anyone. It may block for REFRESH_MS: a peer on
 * a cable that was just plugged in is asked for its addresses first. */
bool gateway_moves_plain(struct gateway *gateway, const struct admission *admission,
                         const struct conn_info *info, const struct paired_peer *peer);
