#include "ui/http_server.h"

#include <microhttpd.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/loopback.h"
#include "ui/assets.h"

#define TEXT_TYPE "text/plain; charset=utf-8"
#define JSON_TYPE "application/json"
#define LINES_TYPE "application/x-ndjson"
#define CONNECTION_BYTES (256 << 10)
#define OUTPUT_BYTES (64 << 10)

static const char *const headers[][2] = {
    {"Content-Security-Policy",
     "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
     "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
     "require-trusted-types-for 'script'; trusted-types 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

static const struct resource {
    const char *method, *path, *type;
    bool (*answer)(struct api_request *); /* NULL if the body is a command's input */
} resources[] = {
    {"GET", "/metrics", "text/plain; version=0.0.4; charset=utf-8", api_metrics},
    {"GET", "/state", JSON_TYPE, api_state},
    {"GET", "/route", JSON_TYPE, api_route},
    {"GET", "/places", JSON_TYPE, api_places},
    {"POST", "/list", LINES_TYPE, api_list_folder},
    {"POST", "/mkdir", JSON_TYPE, api_make_folder},
    {"POST", "/call", JSON_TYPE, api_call},
    {"POST", "/run", LINES_TYPE, api_run},
    {"POST", "/input", TEXT_TYPE, NULL},
};

/* What is known of a connection. */
struct caller {
    bool is_this_user;
};

/* A request that was admitted, while its body arrives. */
struct request {
    const struct asset *asset; /* or else */
    const struct resource *resource;
    struct buffer body;
    int input;
};

struct refusal {
    unsigned status; /* 0 for none */
    const char *text;
};

static const char *header(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
}

static const char *parameter(struct MHD_Connection *connection, const char *name)
{
    return MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, name);
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    if (status == MHD_HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *copy_of(const void *bytes, size_t size)
{
    return MHD_create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_MUST_COPY);
}

static enum MHD_Result refuse(struct MHD_Connection *connection, struct refusal refusal)
{
    return respond(connection, refusal.status, TEXT_TYPE,
                   copy_of(refusal.text, strlen(refusal.text)));
}

static const struct resource *find_resource(const char *method, const char *path)
{
    for (size_t i = 0; i < COUNT_OF(resources); i++) {
        if (strcmp(resources[i].path, path) == 0 && strcmp(resources[i].method, method) == 0)
            return &resources[i];
    }
    return NULL;
}

/* An address that is handed to a browser shows in the list of processes, so the token alone does
 * not prove that the caller is this user. */
static bool is_another_user(struct MHD_Connection *connection)
{
    struct caller *caller =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    caller->is_this_user = caller->is_this_user || !loopback_is_anothers(fd);
    return !caller->is_this_user;
}

static void on_connection(void *server, struct MHD_Connection *connection, void **caller,
                          enum MHD_ConnectionNotificationCode code)
{
    (void)server, (void)connection;
    if (code == MHD_CONNECTION_NOTIFY_STARTED)
        *caller = memory_zeroed(sizeof(struct caller));
    else
        free(*caller);
}

static struct refusal admit(const struct http_server *server, struct MHD_Connection *connection,
                            const struct resource *resource, bool changes)
{
    const char *authorization = header(connection, "Authorization");
    if (resource && resource->answer == api_metrics)
        return auth_has_token(server->metrics_token, authorization, parameter(connection, "token"))
                   ? (struct refusal){0}
                   : (struct refusal){
                         MHD_HTTP_UNAUTHORIZED,
                         "/metrics needs the token in ui.token, in the data folder.\n"};
    if (!auth_is_own_origin(header(connection, "Host"), header(connection, "Origin"),
                            header(connection, "Sec-Fetch-Site"), changes))
        return (struct refusal){MHD_HTTP_FORBIDDEN, "Only the page itself may ask this.\n"};
    if (!auth_has_token(server->token, authorization, NULL))
        return (struct refusal){
            MHD_HTTP_UNAUTHORIZED,
            "The token is missing or wrong. Open the address that `fourwire ui` printed.\n"};
    if (is_another_user(connection))
        return (struct refusal){MHD_HTTP_FORBIDDEN,
                                "This page answers only the user who runs `fourwire ui`.\n"};
    return resource ? (struct refusal){0}
                    : (struct refusal){MHD_HTTP_NOT_FOUND, "There is no such page.\n"};
}

static struct refusal prepare_body(struct http_server *server, struct MHD_Connection *connection,
                                   struct request *request)
{
    uint64_t number;
    if (request->resource->answer) {
        const char *length = header(connection, "Content-Length");
        return !length || text_number(length, 0, HTTP_SERVER_BODY_MAX, &number)
                   ? (struct refusal){0}
                   : (struct refusal){MHD_HTTP_CONTENT_TOO_LARGE,
                                      "The request is over the limit of 32 MiB. Choose the folder "
                                      "that holds these files.\n"};
    }
    const char *id = parameter(connection, "id");
    if (id && text_number(id, 1, UINT64_MAX, &number))
        request->input = commands_take_input(&server->api.commands, number);
    return request->input >= 0
               ? (struct refusal){0}
               : (struct refusal){MHD_HTTP_GONE, "No command waits for that input.\n"};
}

static enum MHD_Result on_head(struct http_server *server, struct MHD_Connection *connection,
                               const char *method, const char *path, void **context)
{
    if (!auth_host_is_local(header(connection, "Host")))
        return refuse(connection,
                      (struct refusal){MHD_HTTP_FORBIDDEN,
                                       "This page answers only as 127.0.0.1 or localhost.\n"});
    bool reads = strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
    struct request request = {.asset = reads ? assets_find(path) : NULL, .input = -1};
    if (!request.asset) {
        request.resource = find_resource(reads ? "GET" : method, path);
        struct refusal refusal = admit(server, connection, request.resource, !reads);
        if (!refusal.status)
            refusal = prepare_body(server, connection, &request);
        if (refusal.status)
            return refuse(connection, refusal);
        /* A dropped file waits for as long as its job does. */
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    }
    *context = memcpy(memory_zeroed(sizeof request), &request, sizeof request);
    return MHD_YES;
}

static ssize_t read_output(void *command, uint64_t position, char *out, size_t size)
{
    (void)position;
    size_t got = commands_read(command, out, size);
    return got ? (ssize_t)got : MHD_CONTENT_READER_END_OF_STREAM;
}

static void end_output(void *command)
{
    commands_end(command);
}

static struct MHD_Response *response_of(struct api_request *asked)
{
    if (!asked->command)
        return copy_of(asked->text.data, asked->text.size);
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, OUTPUT_BYTES, read_output, asked->command, end_output);
    if (!response)
        commands_end(asked->command);
    return response;
}

static enum MHD_Result answer(struct http_server *server, struct MHD_Connection *connection,
                              const struct request *request)
{
    const struct asset *asset = request->asset;
    const struct resource *resource = request->resource;
    if (asset)
        return respond(connection, MHD_HTTP_OK, asset->type, copy_of(asset->bytes, asset->size));
    if (!resource->answer)
        return respond(connection, MHD_HTTP_OK, resource->type, copy_of("", 0));
    json_t *body = json_loadb((const char *)request->body.data, request->body.size, 0, NULL);
    struct api_request asked = {
        .api = &server->api, .peer = parameter(connection, "peer"), .body = body};
    bool ok = (json_is_object(body) || strcmp(resource->method, "GET") == 0 ||
               error_set(&asked.error, FAULT_USAGE, "the request is not a JSON object")) &&
              resource->answer(&asked);
    unsigned failure =
        asked.error.fault == FAULT_USAGE ? MHD_HTTP_BAD_REQUEST : MHD_HTTP_SERVICE_UNAVAILABLE;
    enum MHD_Result result =
        ok ? respond(connection, MHD_HTTP_OK, resource->type, response_of(&asked))
           : refuse(connection,
                    (struct refusal){failure, text_escape(&asked.arena, asked.error.text)});
    json_decref(body);
    buffer_free(&asked.text);
    arena_free(&asked.arena);
    return result;
}

static bool take_body(struct request *request, const char *bytes, size_t size)
{
    if (request->asset || strcmp(request->resource->method, "POST") != 0)
        return false;
    if (request->input >= 0)
        return file_write_all(request->input, bytes, size);
    buffer_add(&request->body, bytes, size);
    return request->body.size <= HTTP_SERVER_BODY_MAX;
}

static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, void **context)
{
    (void)version;
    if (!*context)
        return on_head(server, connection, method, path, context);
    if (!*upload_size)
        return answer(server, connection, *context);
    bool taken = take_body(*context, upload, *upload_size);
    *upload_size = 0;
    return taken ? MHD_YES : MHD_NO;
}

static void on_end(void *server, struct MHD_Connection *connection, void **context,
                   enum MHD_RequestTerminationCode code)
{
    (void)server, (void)code;
    struct request *request = *context;
    if (!request)
        return;
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)HTTP_SERVER_IDLE_SECONDS);
    if (request->input >= 0)
        close(request->input);
    buffer_free(&request->body);
    free(request);
    *context = NULL;
}

/* The library could listen by itself, but would not say why it cannot. */
static int listen_locally(uint16_t *port, struct error *error)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(*port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int fd = socket_open(AF_INET, SOCK_STREAM);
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
    /* A thread each, as a command or a route's probes may take long. */
    server->daemon = MHD_start_daemon(
        MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC, 0, NULL, NULL,
        on_request, server, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)HTTP_SERVER_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
        (unsigned)HTTP_SERVER_IDLE_SECONDS, MHD_OPTION_CONNECTION_MEMORY_LIMIT,
        (size_t)CONNECTION_BYTES, MHD_OPTION_NOTIFY_COMPLETED, on_end, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, NULL, MHD_OPTION_END);
    return server->daemon || error_set(error, FAULT_FAILED, "cannot start the HTTP server");
}

void http_server_close(struct http_server *server)
{
    commands_stop(&server->api.commands);
    MHD_stop_daemon(server->daemon);
}
