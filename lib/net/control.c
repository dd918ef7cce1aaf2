#include "lib/net/control.h"

#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/buffer.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/net/timed_io.h"
#include "lib/net/tls.h"
#include "lib/os/socket.h"
#include "proto/jsonform.h"

#define PIN_PREFIX "sha256//"

/* One request under way. */
struct exchange {
    const struct identity *identity;
    const struct control_target *target;
    struct control_request *request;
    struct arena *arena;
    int fd;
    struct buffer reply;
};

/* 0 once connected, else an errno. */
static int await_connection(const struct control_request *request, int fd, int64_t deadline)
{
    struct timed_io io = {fd, NULL, deadline, request->cancel ? *request->cancel : -1};
    struct error error;
    int cause = 0;
    if (!timed_io_wait(&io, POLLOUT, &error))
        return error.number;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    return cause;
}

static int try_connect(struct exchange *self, int64_t deadline, bool *late)
{
    struct control_request *request = self->request;
    int64_t began = clock_ns();
    self->fd = socket_connect(&self->target->address, self->target->port, self->target->index);
    if (self->fd < 0)
        return errno;
    int cause = await_connection(request, self->fd, clock_ms() + CONTROL_LATE_MS);
    if (cause == ETIMEDOUT) {
        *late = true;
        if (request->late)
            request->late(request->context, true);
        cause = await_connection(request, self->fd, deadline);
    }
    request->rtt_ms = (double)(clock_ns() - began) / 1e6;
    if (cause)
        close(self->fd);
    return cause;
}

/* Connecting here, not in libcurl, keeps the socket on its wire and makes a dead one cost no TLS
 * set-up. */
static bool open_connection(struct exchange *self, struct error *error)
{
    const struct control_request *request = self->request;
    int allowed = request->quick ? CONTROL_QUICK_CONNECT_MS : CONTROL_CONNECT_MS;
    int64_t deadline = clock_ms() + allowed;
    bool late = false;
    int cause = try_connect(self, deadline, &late);
    /* That may be the end of a neighbour lookup from before the wire came back. */
    if (cause == EHOSTUNREACH && late)
        cause = try_connect(self, deadline, &late);
    if (!cause && late && request->late)
        request->late(request->context, false);
    if (!cause)
        return true;
    if (cause == ETIMEDOUT)
        error_set(error, FAULT_UNREACHABLE, "no answer within %.1f s", allowed / 1000.0);
    else if (cause == ECONNREFUSED)
        error_set(error, FAULT_UNREACHABLE, "connection refused on port %u", self->target->port);
    else
        error_format(error, FAULT_UNREACHABLE, cause, "cannot connect");
    if (cause == ECONNREFUSED)
        return error_because(error, CAUSE_NOT_RUNNING);
    /* After a wait, EHOSTUNREACH means that no neighbour answered. */
    bool silent = cause == ETIMEDOUT || (cause == EHOSTUNREACH && late);
    return error_because(error, silent ? CAUSE_TIMED_OUT : CAUSE_UNREACHABLE);
}

static curl_socket_t lend_socket(void *context, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose;
    (void)address;
    const struct exchange *self = context;
    return fcntl(self->fd, F_DUPFD_CLOEXEC, 0);
}

static int mark_connected(void *context, curl_socket_t fd, curlsocktype purpose)
{
    (void)context;
    (void)fd;
    (void)purpose;
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

static CURLcode show_certificate(CURL *curl, void *tls, void *context)
{
    (void)curl;
    const struct exchange *self = context;
    bool ok = SSL_CTX_use_certificate(tls, self->identity->certificate) == 1 &&
              SSL_CTX_use_PrivateKey(tls, self->identity->key) == 1;
    return ok ? CURLE_OK : CURLE_SSL_CERTPROBLEM;
}

static size_t collect(char *bytes, size_t size, size_t count, void *context)
{
    struct buffer *reply = context;
    if (size * count > CONTROL_REPLY_MAX - reply->size)
        return 0;
    buffer_add(reply, bytes, size * count);
    return size * count;
}

/* The pin is the whole check: no CA bundle is read, and no session is resumed past it. */
static bool set_tls(CURL *curl, struct exchange *self)
{
    uint8_t digest[LIMIT_FINGERPRINT / 2];
    char pin[sizeof PIN_PREFIX + 2 * sizeof digest] = PIN_PREFIX;
    if (!text_unhex(digest, sizeof digest, self->target->tls_sha256))
        return false;
    EVP_EncodeBlock((uint8_t *)pin + strlen(PIN_PREFIX), digest, sizeof digest);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, 0L);
    curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(curl, CURLOPT_SSL_SESSIONID_CACHE, 0L);
    curl_easy_setopt(curl, CURLOPT_TLS13_CIPHERS, tls_cipher_order());
    curl_easy_setopt(curl, CURLOPT_SSL_CTX_DATA, self);
    return !curl_easy_setopt(curl, CURLOPT_PINNEDPUBLICKEY, pin) &&
           !curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_3) &&
           !curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, show_certificate);
}

static void set_transport(CURL *curl, struct exchange *self, long timeout_ms)
{
    const struct control_target *target = self->target;
    bool ipv6 = target->address.family == AF_INET6;
    curl_easy_setopt(curl, CURLOPT_URL,
                     arena_format(self->arena, "https://%s%s%s:%u%s", ipv6 ? "[" : "",
                                  address_format(&target->address).text, ipv6 ? "]" : "",
                                  target->port, self->request->path));
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, lend_socket);
    curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, self);
    curl_easy_setopt(curl, CURLOPT_SOCKOPTFUNCTION, mark_connected);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &self->reply);
}

/* Returns the headers, which must outlive the request. */
static struct curl_slist *set_message(CURL *curl, struct exchange *self)
{
    const struct control_request *request = self->request;
    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    if (request->job && *request->job)
        headers =
            curl_slist_append(headers, arena_format(self->arena, "Fourwire-Job: %s",
                                                    text_printable(self->arena, request->job)));
    if (request->schema) {
        char *body = jsonform_line(jsonform_encode(request->schema, request->body, false));
        curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, body);
        free(body);
        headers = curl_slist_append(headers, "Content-Type: application/json");
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    return headers;
}

static bool no_gateway(struct error *error, const char *text)
{
    return error_set(error, FAULT_UNREACHABLE, "%s", text) || error_because(error, CAUSE_CLOSED);
}

static bool explain_failure(CURLcode code, struct error *error)
{
    switch (code) {
    case CURLE_SSL_PINNEDPUBKEYNOTMATCH:
        return error_set(error, FAULT_UNTRUSTED, "a machine with another key answered");
    case CURLE_OPERATION_TIMEDOUT:
        return no_gateway(error, "it accepted the connection, then said nothing");
    case CURLE_SSL_CONNECT_ERROR:
        return no_gateway(error, "it accepted the connection, but no TLS 1.3 handshake");
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_PARTIAL_FILE:
    case CURLE_COULDNT_CONNECT:
        return no_gateway(error, "it closed the connection before it answered");
    case CURLE_WRITE_ERROR:
        return error_set(error, FAULT_FAILED, "its answer is over the limit of %zu bytes",
                         CONTROL_REPLY_MAX);
    default:
        return error_set(error, FAULT_FAILED, "%s", curl_easy_strerror(code));
    }
}

static bool read_reply(struct exchange *self, long status, struct error *error)
{
    const struct control_request *request = self->request;
    const struct buffer *body = &self->reply;
    if (status / 100 == 2) {
        if (!request->reply_schema || jsonform_parse(request->reply_schema, body->data, body->size,
                                                     request->reply, self->arena, error))
            return true;
        error->fault = FAULT_FAILED;
        return error_wrap(error, "its answer is malformed");
    }
    enum fault fault = status == 401 || status == 403 ? FAULT_UNTRUSTED : FAULT_FAILED;
    struct msg_refusal refusal;
    if (jsonform_parse(schema_refusal(), body->data, body->size, &refusal, self->arena, error) &&
        *refusal.error)
        error_set(error, fault, "%s", text_printable(self->arena, refusal.error));
    else
        error_set(error, fault, "it answered with HTTP status %ld", status);
    return error_because(error, fault == FAULT_UNTRUSTED ? CAUSE_PERMISSION : CAUSE_OTHER);
}

static bool curl_is_usable;

/* With wolfSSL, mbedTLS or BearSSL, libcurl would call show_certificate too, with another type. */
static void start_curl(void)
{
    const char *tls = curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK
                          ? curl_version_info(CURLVERSION_NOW)->ssl_version
                          : NULL;
    curl_is_usable = tls && strstr(tls, "OpenSSL/") && !strstr(tls, "(OpenSSL/");
}

static bool perform(struct exchange *self, long timeout_ms, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_curl);
    CURL *curl = curl_is_usable ? curl_easy_init() : NULL;
    if (!curl || !set_tls(curl, self)) {
        curl_easy_cleanup(curl);
        return error_set(error, FAULT_FAILED,
                         "cannot pin the peer's key; libcurl must be built with OpenSSL");
    }
    set_transport(curl, self, timeout_ms);
    struct curl_slist *headers = set_message(curl, self);
    CURLcode code = curl_easy_perform(curl);
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);
    curl_slist_free_all(headers);
    return code ? explain_failure(code, error) : read_reply(self, status, error);
}

bool control_ask(const struct identity *identity, const struct control_target *target,
                 struct control_request *request, struct arena *arena, struct error *error)
{
    struct exchange self = {
        .identity = identity, .target = target, .request = request, .arena = arena};
    if (!open_connection(&self, error))
        return false;
    int64_t began = clock_ns();
    bool ok =
        perform(&self, request->timeout_ms + CONTROL_ROUND_TRIPS * (long)request->rtt_ms, error);
    /* TCP's time includes any wait for the wire to come up. TLS and HTTP take two round trips. */
    double half = (double)(clock_ns() - began) / 2e6;
    if (ok && half < request->rtt_ms)
        request->rtt_ms = half;
    close(self.fd);
    buffer_free(&self.reply);
    return ok;
}
