/* One caller's connection, from when it is accepted. The loop makes and frees it. */
#pragma once

#include "lib/base/buffer.h"
#include "services/gateway/gateway.h"

enum connection_stage {
    CONNECTION_WAITING, /* on the loop, with no thread */
    CONNECTION_REQUEST,
    CONNECTION_STREAM,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct gateway *gateway;
    int fd;
    struct conn_info info;
    struct admission admission;
    int64_t arrived;

    /* Filled while it waits. */
    bool unknown_client; /* its address is not in known_addrs */
    SSL *ssl;            /* NULL if plain */
    struct buffer head;  /* of TLS: the plaintext that was read while waiting */
    size_t peeked;       /* of plain: how much waits in the socket */
    bool spoke;          /* it has sent more than a handshake that worked */

    pthread_t thread;
    char key[LIMIT_FINGERPRINT + 1]; /* of the client certificate, or "" */
    int wakeup;                      /* readable once it is cut; -1 while waiting */
    _Atomic enum connection_stage stage;
    atomic_bool cut;

    /* Under the gateway's lock. The peer is set once the caller has proved to hold a ticket. */
    struct paired_peer peer;
    LIST_ENTRY(connection) proven_link;
    char job[LIMIT_WORD + 1];
    bool given_away; /* the socket is transfer's */
};

/* For the loop. connection_new takes over `fd`. */
struct connection *connection_new(struct gateway *gateway, int fd, const struct conn_info *info,
                                  const struct admission *admission);
/* Once it has no thread. */
void connection_free(struct connection *connection);
/* Frees a waiting connection at once; makes any other's thread end. */
void connection_cut(struct connection *connection);
bool connection_is_proven(struct connection *connection);

/* For any thread. */
void connection_refuse(const struct connection *connection, enum refusal reason, const char *why);
/* Records which peer it belongs to, which lifts its deadline. Fails with CAUSE_LIMIT if that peer
 * has CONNECTIONS_PER_PEER already, and otherwise if it has just been removed. */
bool connection_prove(struct connection *connection, const struct paired_peer *peer,
                      const char *job, struct error *error);
/* From now on, cutting leaves the socket alone. False if it is cut already. */
bool connection_give_away(struct connection *connection);
/* Ends our side and waits for the caller to end its own: closing with input unread would reset the
 * connection, and destroy what is still on its way. */
void connection_linger(const struct connection *connection, int64_t deadline);
