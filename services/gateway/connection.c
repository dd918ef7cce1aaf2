#include "services/gateway/connection.h"

#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/timed_io.h"
#include "lib/os/wakeup.h"

struct connection *connection_new(struct gateway *gateway, int fd, const struct conn_info *info,
                                  const struct admission *admission)
{
    struct connection *connection = memory_zeroed(sizeof *connection);
    connection->gateway = gateway;
    connection->fd = fd;
    connection->info = *info;
    connection->admission = *admission;
    connection->arrived = clock_ms();
    connection->wakeup = -1;
    TAILQ_INSERT_TAIL(&gateway->connections, connection, link);
    return connection;
}

void connection_free(struct connection *connection)
{
    TAILQ_REMOVE(&connection->gateway->connections, connection, link);
    pthread_mutex_lock(&connection->gateway->lock);
    if (*connection->peer.tls_sha256)
        LIST_REMOVE(connection, proven_link);
    pthread_mutex_unlock(&connection->gateway->lock);
    wakeup_close(connection->wakeup);
    buffer_wipe(&connection->head);
    SSL_free(connection->ssl);
    close(connection->fd);
    free(connection);
}

void connection_cut(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    if (connection->stage == CONNECTION_WAITING) {
        loop_unwatch(gateway->daemon->loop, connection->fd);
        connection_free(connection);
        return;
    }
    pthread_mutex_lock(&gateway->lock);
    connection->cut = true;
    if (!connection->given_away)
        shutdown(connection->fd, SHUT_RDWR);
    pthread_mutex_unlock(&gateway->lock);
    wakeup_signal(connection->wakeup);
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
    refusal_note(&connection->gateway->refusals, reason, &connection->info, &connection->admission,
                 why);
}

bool connection_prove(struct connection *connection, const struct paired_peer *peer,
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
    /* A reload removes the key first and then closes the peer's connections, so either it finds
     * this one or this check fails. */
    return ticket_keys_find(gateway->ticket_keys, peer->tls_sha256, NULL, NULL) ||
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
