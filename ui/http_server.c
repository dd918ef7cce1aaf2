#include "ui/http_server.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "proto/jsonform.h"
#include "ui/metrics.h"

#define TEXT_TYPE "text/plain; charset=utf-8"

static const unsigned char html[] = {
#include <page/index.html.bytes>
    0};
static const unsigned char css[] = {
#include <page/page.css.bytes>
    0};
static const unsigned char js[] = {
#include <page/page.js.bytes>
    0};

static const char *const headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

struct request {
    const struct http_server *server;
    struct MHD_Connection *connection;
    struct arena arena;
};

struct answer {
    unsigned status;
    const char *type, *text;
};

static struct answer answer_json(struct request *request, json_t *json)
{
    char *line = jsonform_line(json);
    struct answer answer = {MHD_HTTP_OK, "application/json", arena_text(&request->arena, line)};
    free(line);
    return answer;
}

static struct answer get_state(struct request *request)
{
    struct snapshot snapshot =
        snapshot_take(request->server->home, request->server->ipc, &request->arena);
    return answer_json(request, snapshot_json(&snapshot, request->server->name));
}

static struct answer get_route(struct request *request)
{
    struct error error;
    struct ipc_caller caller = {
        .ipc = request->server->ipc, .arena = &request->arena, .error = &error};
    struct msg_route_query query = {
        .peer = MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, "peer"),
        .fresh = true,
        .all = true};
    struct msg_route route;
    if (ipc_router_route(&caller, &query, &route))
        return answer_json(request, jsonform_encode(schema_route(), &route, true));
    return (struct answer){error.fault == FAULT_USAGE ? MHD_HTTP_BAD_REQUEST
                                                      : MHD_HTTP_SERVICE_UNAVAILABLE,
                           TEXT_TYPE, arena_text(&request->arena, error.text)};
}

static struct answer get_metrics(struct request *request)
{
    struct snapshot snapshot =
        snapshot_take(request->server->home, request->server->ipc, &request->arena);
    struct buffer text = {0};
    metrics_format(&snapshot, &text);
    struct answer answer = {MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                            arena_copy(&request->arena, text.data, text.size)};
    buffer_free(&text);
    return answer;
}

/* The style and the script are the same for every node, so they need no token. */
static const struct resource {
    const char *path;
    struct answer (*get)(struct request *);
    const char *type, *text;
    bool open;
} resources[] = {
    {"/", .type = "text/html; charset=utf-8", .text = (const char *)html},
    {"/page.css", .type = "text/css; charset=utf-8", .text = (const char *)css, .open = true},
    {"/page.js", .type = "text/javascript; charset=utf-8", .text = (const char *)js, .open = true},
    {"/state", .get = get_state},
    {"/route", .get = get_route},
    {"/metrics", .get = get_metrics},
};

static const struct resource *find_resource(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        if (strcmp(resources[i].path, path) == 0)
            return &resources[i];
    }
    return NULL;
}

static struct answer decide(struct request *request, const char *method, const char *path)
{
    struct MHD_Connection *connection = request->connection;
    const struct resource *resource = find_resource(path);
    if (!auth_host_is_local(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host")))
        return (struct answer){MHD_HTTP_FORBIDDEN, TEXT_TYPE,
                               "This page answers only as 127.0.0.1 or localhost.\n"};
    if (!(resource && resource->open) &&
        !auth_has_token(request->server->token,
                        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization"),
                        MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token")))
        return (struct answer){MHD_HTTP_UNAUTHORIZED, TEXT_TYPE,
                               "The token is missing or wrong. Open the address that `fourwire ui` "
                               "printed.\n"};
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return (struct answer){MHD_HTTP_METHOD_NOT_ALLOWED, TEXT_TYPE, "This page only shows.\n"};
    if (!resource)
        return (struct answer){MHD_HTTP_NOT_FOUND, TEXT_TYPE, "There is no such page.\n"};
    return resource->get ? resource->get(request)
                         : (struct answer){MHD_HTTP_OK, resource->type, resource->text};
}

static enum MHD_Result respond(struct MHD_Connection *connection, struct answer answer)
{
    struct MHD_Response *response = MHD_create_response_from_buffer(
        strlen(answer.text), (void *)answer.text, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", answer.type);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    if (answer.status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (answer.status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, "Allow", "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, answer.status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **context)
{
    (void)version, (void)upload, (void)upload_size, (void)context;
    struct request request = {.server = server, .connection = connection};
    enum MHD_Result result = respond(connection, decide(&request, method, path));
    arena_free(&request.arena);
    return result;
}

/* The library could listen by itself, but would not say why it cannot. */
static int listen_locally(uint16_t *port, struct error *error)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&address, size) == 0 &&
        listen(fd, HTTP_SERVER_CONNECTIONS) == 0 &&
        getsockname(fd, (struct sockaddr *)&address, &size) == 0) {
        *port = ntohs(address.sin_port);
        return fd;
    }
    error_system(error, "cannot listen on 127.0.0.1:%u (--port picks another)", *port);
    if (fd >= 0)
        close(fd);
    return -1;
}

bool http_server_open(struct http_server *server, struct error *error)
{
    int listener = listen_locally(&server->port, error);
    if (listener < 0)
        return false;
    /* A thread each, as a route's probes may take seconds. */
    server->daemon = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        on_request, server, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)HTTP_SERVER_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)HTTP_SERVER_IDLE_SECONDS, MHD_OPTION_END);
    return server->daemon || error_set(error, FAULT_FAILED, "cannot start the HTTP server");
}

void http_server_close(struct http_server *server)
{
    MHD_stop_daemon(server->daemon);
}
