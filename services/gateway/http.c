#include "services/gateway/http.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/socket.h"
#include "lib/os/thread.h"
#include "services/gateway/control_api.h"
#include "services/gateway/file_api.h"
#include "services/gateway/stream_api.h"
#include "services/gateway/tls_proxy.h"

#define POOL_SIZE ((size_t)128 * 1024) /* half of it is for reading a body */
#define STACK_SIZE ((size_t)512 * 1024)

#define JOB_HEADER "Fourwire-Job"
#define JOB_LETTERS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_"

struct http_route {
    const char *method;
    const char *path; /* one that ends with a slash is a prefix */
    void (*end)(struct request *);
    /* For a route that takes its body in pieces. Any other's is gathered in request->body. */
    void (*begin)(struct request *);
    bool (*take)(struct request *, const char *bytes, size_t size);
    bool pairs; /* a joiner needs it */
};

static const struct http_route routes[] = {
    {"GET", "/v1/health", .end = control_api_health, .pairs = true},
    {"HEAD", "/v1/health", .end = control_api_health, .pairs = true},
    {"GET", "/v1/hello", .end = control_api_hello},
    {"GET", "/v1/ticket", .end = control_api_ticket},
    {"POST", "/v1/join", .end = control_api_join, .pairs = true},
    {"GET", "/v1/stream", .end = stream_api_answer},
    {"GET", "/v1/files/", .end = file_api_get},
    {"HEAD", "/v1/files/", .end = file_api_get},
    {"PUT", "/v1/files/", .end = file_api_put_end, .begin = file_api_put_begin,
     .take = file_api_put_take},
};

static bool serves(const struct http_route *route, const char *path)
{
    size_t length = strlen(route->path);
    return strncmp(path, route->path, length) == 0 &&
           (!path[length] || route->path[length - 1] == '/');
}

static void refuse_method(struct request *request, const char *allowed)
{
    const char *why = arena_format(&request->arena, "this path takes only %s", allowed);
    struct MHD_Response *response = request_json(schema_refusal(), &(struct msg_refusal){why});
    if (response)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, allowed);
    request_send(request, MHD_HTTP_METHOD_NOT_ALLOWED, response);
}

/* Before the choice of a route, so that a stranger does not learn which there are. */
static bool is_stranger(struct request *request, const char *method, const char *path)
{
    if (!request->connection->admission.is_public || request_peer(request, NULL))
        return false;
    for (const struct http_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (route->pairs && serves(route, path) && strcmp(route->method, method) == 0)
            return !gateway_has_invitation(request->gateway);
    }
    return true;
}

static bool choose(struct request *request, const char *method, const char *path)
{
    const char *allowed = NULL;
    for (const struct http_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!serves(route, path))
            continue;
        if (strcmp(route->method, method) == 0) {
            request->route = route;
            request->method = route->method;
            request->rest = arena_text(&request->arena, path + strlen(route->path));
            return true;
        }
        allowed = allowed ? arena_format(&request->arena, "%s, %s", allowed, route->method)
                          : route->method;
    }
    if (allowed)
        refuse_method(request, allowed);
    else
        request_fail(request, MHD_HTTP_NOT_FOUND, "there is no such route; try /v1/health");
    return false;
}

void http_begin(struct request *request, const char *method, const char *path)
{
    const char *job = request_header(request, JOB_HEADER);
    const char *flaw = request_flaw(request);
    uint64_t size;
    if (flaw) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST, REFUSAL_BAD_REQUEST, flaw);
        return;
    }
    if (job[strspn(job, JOB_LETTERS)] || !text_copy(request->job, sizeof request->job, job)) {
        request_refuse(request, MHD_HTTP_BAD_REQUEST, REFUSAL_BAD_REQUEST,
                       JOB_HEADER " must be at most 32 letters, digits, '-' and '_'");
        return;
    }
    log_job(request->job);
    path = request_path(path);
    if (is_stranger(request, method, path)) {
        request_refuse(request, MHD_HTTP_FORBIDDEN, REFUSAL_NOT_PAIRED,
                       "a caller with a public address needs a paired key or an open invitation");
        return;
    }
    if (!choose(request, method, path))
        return;
    if (request->route->begin)
        request->route->begin(request);
    else if (text_number(request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH),
                         REQUEST_BODY_MAX + 1, UINT64_MAX, &size))
        request_refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, REFUSAL_BAD_REQUEST,
                       "the body is over the limit of 16 KiB");
}

/* False to drop the connection. */
static bool http_take(struct request *request, const char *bytes, size_t size)
{
    if (request->route->take)
        return request->route->take(request, bytes, size);
    if (size > REQUEST_BODY_MAX - request->body.size)
        return false;
    buffer_add(&request->body, bytes, size);
    return true;
}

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
        http_begin(request, method, path);
    } else if (*size) {
        if (!http_take(request, bytes, *size))
            return MHD_NO;
        *size = 0;
    } else {
        request->route->end(request);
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
    http->daemon = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_AUTO_INTERNAL_THREAD |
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
