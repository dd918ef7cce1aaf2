#include "services/gateway/dispatch.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/gateway/control_api.h"
#include "services/gateway/file_api.h"
#include "services/gateway/request.h"
#include "services/gateway/stream_api.h"

#define JOB_HEADER "Fourwire-Job"
#define JOB_LETTERS "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-_"

struct http_route {
    const char *method;
    const char *path; /* one that ends with a slash is a prefix */
    void (*end)(struct request *);
    /* For a route that takes its body in pieces. Any other's is gathered in request->body. */
    void (*begin)(struct request *);
    bool (*take)(struct request *, const char *bytes, size_t size);
};

static const struct http_route routes[] = {
    {"GET", "/v1/health", .end = control_api_health},
    {"HEAD", "/v1/health", .end = control_api_health},
    {"GET", "/v1/hello", .end = control_api_hello},
    {"GET", "/v1/ticket", .end = control_api_ticket},
    {"POST", "/v1/join", .end = control_api_join},
    {"GET", "/v1/stream", .end = stream_api_answer},
    {"GET", "/v1/files/", .end = file_api_get},
    {"HEAD", "/v1/files/", .end = file_api_get},
    {"PUT", "/v1/files/", file_api_put_end, file_api_put_begin, file_api_put_take},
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

void dispatch_begin(struct request *request, const char *method, const char *path)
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
    if (!choose(request, method, request_path(path)))
        return;
    if (request->route->begin)
        request->route->begin(request);
    else if (text_number(request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH),
                         REQUEST_BODY_MAX + 1, UINT64_MAX, &size))
        request_refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, REFUSAL_BAD_REQUEST,
                       "the body is over the limit of 16 KiB");
}

bool dispatch_take(struct request *request, const char *bytes, size_t size)
{
    if (request->route->take)
        return request->route->take(request, bytes, size);
    if (size > REQUEST_BODY_MAX - request->body.size)
        return false;
    buffer_add(&request->body, bytes, size);
    return true;
}

void dispatch_end(struct request *request)
{
    request->route->end(request);
}
