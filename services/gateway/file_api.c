#include "services/gateway/file_api.h"
#include "lib/os/random.h"
#include "lib/os/socket.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/ipc/handoff.h"
#include "lib/net/timed_io.h"
#include "services/gateway/request.h"
#include "services/gateway/ticket_auth.h"

#define BLOCK_SIZE ((size_t)128 * 1024)

struct files {
    int transfer, body, wakeup;
    const char *path;
    uint64_t passed, discarded;
};

void file_api_free(struct files *files)
{
    if (!files)
        return;
    if (files->body >= 0)
        close(files->body);
    if (files->transfer >= 0)
        close(files->transfer);
    free(files);
}

static struct timed_io toward(const struct files *files, int fd)
{
    return (struct timed_io){fd, NULL, clock_ms() + TRANSFER_MS, files->wakeup};
}

static bool unavailable(struct request *request, const struct error *error)
{
    log_warn("cannot serve %s: %s", request->files->path, error->text);
    return request_fail(request, MHD_HTTP_SERVICE_UNAVAILABLE,
                        "this node's transfer service is not running, or is too busy; try again");
}

static bool open_files(struct request *request, bool writing)
{
    if (!*request->job) {
        random_hex(request->job, JOB_ID_DIGITS + 1);
        log_job(request->job);
    }
    if (!ticket_auth_bearer(request))
        return false;
    if (!(writing ? request->rights.may_write : request->rights.may_read))
        return request_refuse(request, MHD_HTTP_FORBIDDEN, REFUSAL_TICKET,
                              "the ticket does not allow this");
    struct error error;
    if (!connection_prove(request->connection, &request->rights.peer, request->job, &error))
        return request_fail(
            request, error.cause == CAUSE_LIMIT ? MHD_HTTP_TOO_MANY_REQUESTS : MHD_HTTP_FORBIDDEN,
            error.text);
    char *path = arena_text(&request->arena, request->rest);
    size_t length = MHD_http_unescape(path);
    if (length != strlen(path))
        return request_fail(request, MHD_HTTP_BAD_REQUEST, "the path holds a NUL");
    if (length > LIMIT_PATH)
        return request_fail(request, MHD_HTTP_URI_TOO_LONG, "the path is over 4095 bytes long");
    request->files = memory_zeroed(sizeof *request->files);
    *request->files = (struct files){-1, -1, request->connection->wakeup, path, 0, 0};
    return true;
}

static bool await_answer(struct request *request, struct msg_web_answer *answer)
{
    struct timed_io io = toward(request->files, request->files->transfer);
    struct error error;
    int fd;
    if (!timed_io_wait(&io, POLLIN, &error) ||
        !handoff_receive(io.fd, schema_web_answer(), answer, &fd, &request->arena, &error))
        return unavailable(request, &error);
    if (fd >= 0)
        close(fd);
    if (answer->status != MHD_HTTP_CONTINUE)
        log_info("%s %s by %s on %s (%s): %" PRIu64, request->method, request->files->path,
                 request->rights.peer.name, request->connection->admission.interface,
                 request->connection->ssl ? "TLS" : "plain", answer->status);
    return true;
}

static bool ask_transfer(struct request *request, struct msg_handoff *handoff,
                         struct msg_web_answer *answer)
{
    struct files *files = request->files;
    struct error error;
    int pair[2];
    if (!socket_pair(pair)) {
        error_system(&error, "cannot make a socket pair");
        return unavailable(request, &error);
    }
    files->body = pair[0];
    files->transfer = handoff_connect(request->gateway->daemon->ipc, &error);
    handoff->path = files->path;
    bool sent = files->transfer >= 0 &&
                handoff_send(files->transfer, schema_handoff(), handoff, pair[1], &error);
    bool ok = sent ? await_answer(request, answer) : unavailable(request, &error);
    close(pair[1]); /* only now has it surely arrived */
    return ok;
}

void file_api_put_begin(struct request *request)
{
    if (!open_files(request, true))
        return;
    struct msg_handoff handoff = request_handoff(request, "put");
    struct msg_web_answer answer;
    const char *length = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
    const char *coding = request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    /* Any other body ends with its connection, so a cut one would look whole. */
    if (*coding ? *length || strcasecmp(coding, "chunked") != 0
                : !text_number(length, 0, LIMIT_NUMBER, &handoff.size))
        request_fail(request, MHD_HTTP_LENGTH_REQUIRED,
                     "a PUT needs either Content-Length or `Transfer-Encoding: chunked`");
    /* RFC 9110 14.5: a part must not be stored as if it were the file. */
    else if (*request_header(request, MHD_HTTP_HEADER_CONTENT_RANGE))
        request_fail(request, MHD_HTTP_BAD_REQUEST,
                     "a PUT cannot be resumed; send the whole file, or use `fourwire send`");
    else if (request_precondition(request, NULL))
        request_fail(request, MHD_HTTP_PRECONDITION_FAILED,
                     "a PUT never replaces a file, so If-Match cannot hold");
    else if (ask_transfer(request, &handoff, &answer) && answer.status != MHD_HTTP_CONTINUE)
        request_fail(request, (unsigned)answer.status, answer.error);
}

/* libmicrohttpd cannot answer in the middle of a body. So after a failure the rest is read and
 * dropped, up to a limit, and file_api_put_end gives the cause. */
bool file_api_put_take(struct request *request, const char *bytes, size_t size)
{
    struct files *files = request->files;
    struct timed_io io = toward(files, files->body);
    struct error error;
    if (!files->discarded && timed_io_write(&io, bytes, size, &error))
        files->passed += size;
    else
        files->discarded += size;
    return files->discarded <= DISCARDED_BODY_MAX && !request->connection->cut;
}

void file_api_put_end(struct request *request)
{
    struct files *files = request->files;
    struct msg_web_answer answer;
    struct error error;
    /* If transfer has given up, its answer says why. */
    if (files->discarded || request->connection->cut ||
        !handoff_send(files->transfer, schema_web_end(), &(struct msg_web_end){files->passed}, -1,
                      &error))
        shutdown(files->transfer, SHUT_WR);
    shutdown(files->body, SHUT_WR);
    if (!await_answer(request, &answer))
        return;
    if (answer.status == MHD_HTTP_CREATED)
        request_send(request, MHD_HTTP_CREATED,
                     request_json(schema_stored(), &(struct msg_stored){files->path, answer.size}));
    else
        request_fail(request, (unsigned)answer.status, answer.error);
}

static ssize_t give_body(void *context, uint64_t position, char *out, size_t size)
{
    (void)position;
    const struct files *files = context;
    struct timed_io io = toward(files, files->body);
    struct error error;
    size_t got = timed_io_read_some(&io, out, size, &error);
    return got ? (ssize_t)got : MHD_CONTENT_READER_END_WITH_ERROR;
}

/* A header that is too long to pass on must not count as absent; "?" matches nothing. */
static const char *short_header(struct request *request, const char *name)
{
    const char *value = request_header(request, name);
    return strlen(value) <= LIMIT_HEADER ? value : "?";
}

static void send_file(struct request *request, const struct msg_web_answer *answer)
{
    struct MHD_Response *response = MHD_create_response_from_callback(
        answer->length, BLOCK_SIZE, give_body, request->files, NULL);
    if (response) {
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "application/octet-stream");
        MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
        MHD_add_response_header(response, MHD_HTTP_HEADER_ACCEPT_RANGES, "bytes");
        MHD_add_response_header(response, MHD_HTTP_HEADER_ETAG, answer->etag);
    }
    if (response && answer->status == MHD_HTTP_PARTIAL_CONTENT)
        MHD_add_response_header(
            response, MHD_HTTP_HEADER_CONTENT_RANGE,
            arena_format(&request->arena, "bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64, answer->offset,
                         answer->offset + answer->length - 1, answer->size));
    request_send(request, (unsigned)answer->status, response);
}

void file_api_get(struct request *request)
{
    if (!open_files(request, false))
        return;
    struct msg_handoff handoff = request_handoff(request, "get");
    struct msg_web_answer answer;
    handoff.head = strcmp(request->method, MHD_HTTP_METHOD_HEAD) == 0;
    /* RFC 9110 14.2: only a GET has a range. */
    handoff.range = handoff.head ? "" : short_header(request, MHD_HTTP_HEADER_RANGE);
    handoff.if_range = short_header(request, MHD_HTTP_HEADER_IF_RANGE);
    if (!ask_transfer(request, &handoff, &answer))
        return;
    bool found =
        answer.status < MHD_HTTP_BAD_REQUEST || answer.status == MHD_HTTP_RANGE_NOT_SATISFIABLE;
    unsigned instead = found ? request_precondition(request, answer.etag) : 0;
    if (instead) {
        answer.status = instead;
        answer.length = answer.size;
        answer.error = "the file is not the one that If-Match names";
    }
    if (answer.status < MHD_HTTP_BAD_REQUEST) {
        send_file(request, &answer);
        return;
    }
    struct MHD_Response *response =
        request_json(schema_refusal(), &(struct msg_refusal){answer.error});
    if (response && answer.status == MHD_HTTP_RANGE_NOT_SATISFIABLE)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_RANGE,
                                arena_format(&request->arena, "bytes */%" PRIu64, answer.size));
    request_send(request, (unsigned)answer.status, response);
}
