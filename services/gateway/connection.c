#include "services/gateway/connection.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/timed_io.h"
#include "lib/net/tls.h"
#include "lib/os/process.h"
#include "lib/os/thread.h"
#include "services/gateway/http.h"
#include "services/gateway/stream.h"

struct connection *connection_new(struct gateway *gateway, int fd, const struct arrival *arrival,
                                  const struct admission *admission)
{
    struct connection *connection = memory_zeroed(sizeof *connection);
    connection->gateway = gateway;
    connection->fd = fd;
    connection->arrival = *arrival;
    connection->admission = *admission;
    connection->arrived = clock_ms();
    connection->wakeup = -1;
    TAILQ_INSERT_TAIL(&gateway->connections, connection, link);
    return connection;
}

static void release(struct connection *connection)
{
    TAILQ_REMOVE(&connection->gateway->connections, connection, link);
    pthread_mutex_lock(&connection->gateway->lock);
    if (*connection->peer.tls_sha256)
        LIST_REMOVE(connection, proven_link);
    pthread_mutex_unlock(&connection->gateway->lock);
    if (connection->wakeup >= 0)
        close(connection->wakeup);
    buffer_wipe(&connection->head);
    SSL_free(connection->ssl);
    close(connection->fd);
    free(connection);
}

/* With the thread joined before the connection goes, no thread outlives the gateway. */
static void reap(void *context)
{
    struct connection *connection = context;
    struct gateway *gateway = connection->gateway;
    pthread_join(connection->thread, NULL);
    if (connection_is_proven(connection) ||
        roster_find(gateway->roster, connection->key, NULL, NULL))
        regulars_remember(&gateway->regulars, &connection->arrival.remote);
    release(connection);
}

static void say_goodbye(const struct connection *connection)
{
    if (connection->ssl)
        SSL_shutdown(connection->ssl);
    connection_linger(connection, clock_ms() + LINGER_MS);
}

static void *serve(void *argument)
{
    struct connection *connection = argument;
    struct request request = {.connection = connection, .gateway = connection->gateway};
    if (connection->ssl)
        tls_peer_key(connection->ssl, connection->key);
    http_serve(connection->gateway->http, &request);
    if (request.upgraded)
        stream_run(&request);
    else
        say_goodbye(connection);
    request_free(&request);
    loop_post(connection->gateway->daemon->loop, reap, connection);
    return NULL;
}

void connection_start(struct connection *connection)
{
    struct error error;
    loop_unwatch(connection->gateway->daemon->loop, connection->fd);
    connection->stage = CONNECTION_REQUEST;
    connection->wakeup = wakeup_open();
    if (connection->wakeup < 0)
        error_system(&error, "cannot serve it");
    else if (thread_start(&connection->thread, "connection", serve, connection, &error))
        return;
    connection_refuse(connection, REFUSAL_TOO_MANY, error.text);
    release(connection);
}

void connection_cut(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    if (connection->stage == CONNECTION_WAITING) {
        loop_unwatch(gateway->daemon->loop, connection->fd);
        release(connection);
        return;
    }
    pthread_mutex_lock(&gateway->lock);
    connection->cut = true;
    if (!connection->given_away)
        shutdown(connection->fd, SHUT_RDWR);
    pthread_mutex_unlock(&gateway->lock);
    wakeup_signal(connection->wakeup);
}

void connection_end_all(struct gateway *gateway)
{
    for (struct connection *each = TAILQ_FIRST(&gateway->connections), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        connection_cut(each);
    }
    while (!TAILQ_EMPTY(&gateway->connections)) {
        clock_sleep_ms(1);
        loop_drain(gateway->daemon->loop);
    }
}

bool connection_is_proven(struct connection *connection)
{
    pthread_mutex_lock(&connection->gateway->lock);
    bool proven = *connection->peer.tls_sha256;
    pthread_mutex_unlock(&connection->gateway->lock);
    return proven;
}

void connection_refuse(const struct connection *connection, enum refusal reason, const char *why)
{
    refusal_note(&connection->gateway->refusals, reason, &connection->arrival,
                 &connection->admission, why);
}

bool connection_prove(struct connection *connection, const struct roster_peer *peer,
                      const char *job, struct error *error)
{
    struct gateway *gateway = connection->gateway;
    size_t count = 0;
    const struct connection *each;
    pthread_mutex_lock(&gateway->lock);
    LIST_FOREACH (each, &gateway->proven, proven_link)
        count += strcmp(each->peer.tls_sha256, peer->tls_sha256) == 0;
    if (count < CONNECTIONS_PER_PEER) {
        LIST_INSERT_HEAD(&gateway->proven, connection, proven_link);
        connection->peer = *peer;
        text_copy(connection->job, sizeof connection->job, job);
    }
    pthread_mutex_unlock(&gateway->lock);
    if (count == CONNECTIONS_PER_PEER) {
        error_fail(error, CAUSE_LIMIT,
                   "%s has %d streams and requests open, which is the limit "
                   "for one peer",
                   peer->name, CONNECTIONS_PER_PEER);
        connection_refuse(connection, REFUSAL_TOO_MANY, error->text);
        return false;
    }
    /* A reload changes the roster and then looks at the connections: one of us sees the other. */
    return roster_find(gateway->roster, peer->tls_sha256, NULL, NULL) ||
           error_set(error, FAULT_UNTRUSTED, "the ticket's holder is no longer paired");
}

bool connection_give_away(struct connection *connection)
{
    pthread_mutex_lock(&connection->gateway->lock);
    connection->given_away = !connection->cut;
    pthread_mutex_unlock(&connection->gateway->lock);
    return connection->given_away;
}

void connection_linger(const struct connection *connection, int64_t deadline)
{
    struct timed_io raw = {connection->fd, NULL, deadline, connection->wakeup};
    struct error error;
    char unwanted[16384];
    shutdown(connection->fd, SHUT_WR);
    while (!connection->cut && clock_ms() < deadline &&
           timed_io_read_some(&raw, unwanted, sizeof unwanted, &error))
        continue;
}
