#include "services/gateway/http.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/socket.h"
#include "lib/os/thread.h"
#include "services/gateway/dispatch.h"
#include "services/gateway/tls_proxy.h"

#define POOL_SIZE ((size_t)128 * 1024) /* half of it is for reading a body */
#define STACK_SIZE ((size_t)512 * 1024)

/* A socket that was given to libmicrohttpd, which knows it only by its number. */
struct http_socket {
    LIST_ENTRY(http_socket) link;
    struct request *request;
    int fd;
    enum {
        SOCKET_ADDED,
        SOCKET_IN_USE,
        SOCKET_RELEASED
    } state;
    pthread_cond_t released;
};

struct http {
    struct MHD_Daemon *daemon;
    pthread_mutex_t lock;
    LIST_HEAD(, http_socket) added; /* newest first, as a number is used again once it is closed */
};

static struct http_socket *find_socket(struct http *http, struct MHD_Connection *connection)
{
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    struct http_socket *entry = LIST_FIRST(&http->added);
    while (entry && entry->fd != fd)
        entry = LIST_NEXT(entry, link);
    if (entry) {
        LIST_REMOVE(entry, link);
        entry->state = SOCKET_IN_USE;
    }
    return entry;
}

static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode code)
{
    struct http *http = context;
    struct http_socket *entry = *slot;
    pthread_mutex_lock(&http->lock);
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = find_socket(http, connection);
    } else if (entry) {
        entry->state = SOCKET_RELEASED;
        pthread_cond_signal(&entry->released);
    }
    pthread_mutex_unlock(&http->lock);
}

static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *bytes, size_t *size, void **begun)
{
    (void)context;
    struct http_socket *entry =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    struct request *request = entry ? entry->request : NULL;
    if (!request || request->answered)
        return MHD_NO;
    if (!*begun) {
        *begun = request;
        request->http = connection;
        request->is_http_1_0 = strcmp(version, MHD_HTTP_VERSION_1_0) == 0;
        dispatch_begin(request, method, path);
    } else if (*size) {
        if (!dispatch_take(request, bytes, *size))
            return MHD_NO;
        *size = 0;
    } else {
        dispatch_end(request);
    }
    return !request->answered || request->queued ? MHD_YES : MHD_NO;
}

/* The library's own decoding would let %00 cut a path short unnoticed. */
static size_t keep_escapes(void *context, struct MHD_Connection *connection, char *text)
{
    (void)context, (void)connection;
    return strlen(text);
}

struct http *http_open(struct error *error)
{
    struct http *http = memory_zeroed(sizeof *http);
    pthread_mutex_init(&http->lock, NULL);
    http->daemon = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD |
                                        MHD_USE_NO_LISTEN_SOCKET | MHD_USE_ITC | MHD_ALLOW_UPGRADE,
                                    0, NULL, NULL, on_request, http, MHD_OPTION_NOTIFY_CONNECTION,
                                    on_connection, http,                               //
                                    MHD_OPTION_UNESCAPE_CALLBACK, keep_escapes, NULL,  //
                                    MHD_OPTION_CONNECTION_LIMIT, 2U * CONNECTIONS_MAX, //
                                    MHD_OPTION_CONNECTION_TIMEOUT, IDLE_MS / 1000U,    //
                                    MHD_OPTION_CONNECTION_MEMORY_LIMIT, POOL_SIZE,     //
                                    MHD_OPTION_THREAD_STACK_SIZE, STACK_SIZE,          //
                                    MHD_OPTION_END);
    if (http->daemon)
        return http;
    error_system(error, "cannot start libmicrohttpd");
    http_close(http);
    return NULL;
}

void http_close(struct http *http)
{
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    pthread_mutex_destroy(&http->lock);
    free(http);
}

/* The library closes entry->fd, whatever happens. */
static bool add_socket(struct http *http, struct http_socket *entry)
{
    struct sockaddr_storage from;
    socklen_t size = address_to_socket(&entry->request->connection->info.remote, 0, 0, &from);
    thread_cond_init(&entry->released);
    pthread_mutex_lock(&http->lock);
    LIST_INSERT_HEAD(&http->added, entry, link);
    pthread_mutex_unlock(&http->lock);
    return MHD_add_connection(http->daemon, entry->fd, (struct sockaddr *)&from, size) == MHD_YES;
}

/* A library that is out of memory drops a socket without a word, so the wait for it to start has a
 * deadline. One that it has taken ends by the deadlines of the request. */
static void await_release(struct http *http, struct http_socket *entry, bool added)
{
    pthread_mutex_lock(&http->lock);
    while (entry->state == SOCKET_IN_USE || (added && entry->state == SOCKET_ADDED))
        added = thread_cond_wait_ms(&entry->released, &http->lock, LINGER_MS) ||
                !entry->request->connection->cut;
    if (entry->state == SOCKET_ADDED)
        LIST_REMOVE(entry, link);
    pthread_mutex_unlock(&http->lock);
    pthread_cond_destroy(&entry->released);
}

void http_serve(struct http *http, struct request *request)
{
    const struct connection *connection = request->connection;
    int pair[2] = {-1, -1};
    if (!connection->ssl)
        pair[0] = fcntl(connection->fd, F_DUPFD_CLOEXEC, 0);
    else if (!socket_pair(pair))
        pair[0] = -1;
    if (pair[0] < 0) {
        connection_refuse(connection, REFUSAL_TOO_MANY, strerror(errno));
        return;
    }
    struct http_socket entry = {.request = request, .fd = pair[0]};
    bool added = add_socket(http, &entry);
    if (connection->ssl) {
        tls_proxy_to_http(connection, pair[1]);
        close(pair[1]);
    }
    await_release(http, &entry, added);
}
