#include "lib/net/dial.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/cursor.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/timed_io.h"
#include "lib/net/tls.h"
#include "lib/os/random.h"
#include "lib/os/socket.h"
#include "proto/jsonform.h"
#include "proto/ticket.h"

#define ANSWER_MAX 4096

struct dialing {
    const struct dial_request *request;
    struct timed_io io;
    struct ticket_exchange exchange;
    uint8_t answer[ANSWER_MAX];
    size_t size, head_size;
    bool early; /* the request had our proof and the first bytes; later, the gateway took them */
    struct error *error;
};

static bool connect_tcp(struct dialing *self)
{
    const struct control_target *target = &self->request->target;
    int64_t began = clock_ms();
    int fd = self->io.fd = socket_connect(&target->address, target->port, target->index);
    int cause = fd < 0 ? errno : 0;
    if (fd >= 0) {
        socket_tune_stream(fd);
        if (!timed_io_wait(&self->io, POLLOUT, self->error))
            return false;
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    }
    self->io.deadline += CONTROL_ROUND_TRIPS * (clock_ms() - began);
    if (cause)
        error_format(self->error, FAULT_UNREACHABLE, cause, "cannot connect");
    else
        socket_pace_if_far(fd);
    return !cause;
}

static bool start_tls(struct dialing *self)
{
    const struct dial_request *request = self->request;
    SSL *ssl = tls_client(request->tls, self->io.fd, request->target.tls_sha256);
    self->io.ssl = ssl;
    if (!ssl || !tls_read_ahead(ssl))
        return error_set(self->error, FAULT_FAILED, "OpenSSL cannot make a connection");
    if (timed_io_handshake(&self->io, self->error))
        return true;
    if (tls_key_was_wrong(ssl))
        return error_set(self->error, FAULT_UNTRUSTED, "the node there has another key");
    return error_wrap(self->error, "TLS handshake");
}

static bool take_ticket(struct dialing *self)
{
    const struct dial_request *request = self->request;
    int64_t began = clock_ms();
    if (request->await_ticket && !request->await_ticket(request->context, self->error))
        return false;
    self->io.deadline += clock_ms() - began;
    return ticket_parse(request->ticket, &self->exchange.ticket) ||
           error_set(self->error, FAULT_FAILED,
                     "the peer's ticket has a form that is not known here");
}

/* The pin has proved the gateway, so there is no need to wait for its own proof. */
static const char *early_header(struct dialing *self, struct arena *arena)
{
    struct blob first = self->request->first;
    self->early = self->io.ssl && first.size && first.size <= TICKET_EARLY_MAX &&
                  tls_export(self->io.ssl, TICKET_EARLY_LABEL, self->exchange.gateway_nonce,
                             TICKET_NONCE_SIZE);
    if (!self->early)
        return "";
    uint8_t proof[TICKET_MAC_SIZE];
    ticket_prove(&self->exchange, TICKET_STEP_DIALER, proof);
    char *hex = arena_alloc(arena, 2 * (sizeof proof + first.size) + 1);
    text_hex(hex, proof, sizeof proof);
    text_hex(hex + 2 * sizeof proof, first.data, first.size);
    return arena_format(arena, TICKET_EARLY_HEADER ": %s\r\n", hex);
}

static bool send_request(struct dialing *self)
{
    const struct control_target *target = &self->request->target;
    const char *job = self->request->job ? self->request->job : "";
    bool ipv6 = target->address.family == AF_INET6;
    random_bytes(self->exchange.dialer_nonce, TICKET_NONCE_SIZE);
    if (!self->io.ssl) {
        self->exchange.address = target->address;
        self->exchange.port = target->port;
    }
    struct arena arena = {0};
    /* First, as this proof covers no nonce of the gateway's. */
    struct ticket_text credentials = ticket_format_request(&self->exchange);
    const char *text = arena_format(
        &arena,
        "GET /v1/stream HTTP/1.1\r\nHost: %s%s%s:%u\r\nConnection: Upgrade\r\n"
        "Upgrade: " TICKET_UPGRADE "\r\nAuthorization: " TICKET_STREAM " %s\r\n"
        "Fourwire-Job: %.*s\r\n%s\r\n",
        ipv6 ? "[" : "", address_format(&target->address).text, ipv6 ? "]" : "", target->port,
        credentials.text, strpbrk(job, "\r\n") ? 0 : LIMIT_WORD, job, early_header(self, &arena));
    bool sent = timed_io_write(&self->io, text, strlen(text), self->error);
    arena_free(&arena);
    return sent;
}

static bool read_more(struct dialing *self)
{
    if (self->size == sizeof self->answer)
        return error_set(self->error, FAULT_FAILED, "what answered is not a Fourwire gateway");
    size_t got = timed_io_read_some(&self->io, self->answer + self->size,
                                    sizeof self->answer - self->size, self->error);
    self->size += got;
    return got > 0;
}

/* Reading freely takes no frame: the gateway sends none until it has our proof, and after an early
 * one its own ends a TLS record. */
static bool read_status(struct dialing *self, uint64_t *status)
{
    const uint8_t *end;
    while (!(end = memory_find(self->answer, self->size, "\r\n\r\n"))) {
        if (!read_more(self))
            return false;
    }
    self->head_size = (size_t)(end - self->answer) + 4;
    struct cursor head = cursor_over(self->answer, self->head_size);
    char version[sizeof "HTTP/1.1 "] = "", code[4] = "";
    cursor_copy(&head, version, sizeof version - 1);
    cursor_copy(&head, code, sizeof code - 1);
    return (strcmp(version, "HTTP/1.1 ") == 0 && text_number(code, 100, 599, status)) ||
           error_set(self->error, FAULT_FAILED, "what answered is not a Fourwire gateway");
}

static enum dial_result read_refusal(struct dialing *self, uint64_t status)
{
    while (read_more(self))
        continue;
    struct arena arena = {0};
    struct msg_refusal refusal;
    bool explained = jsonform_parse(schema_refusal(), self->answer + self->head_size,
                                    self->size - self->head_size, &refusal, &arena, self->error);
    enum fault fault = status == 401 || status == 403 ? FAULT_UNTRUSTED
                       : status == 503                ? FAULT_UNREACHABLE
                                                      : FAULT_FAILED;
    error_set(self->error, fault, "the gateway answered %u: %s", (unsigned)status,
              explained ? text_printable(&arena, refusal.error) : "no reason given");
    arena_free(&arena);
    if (status == 401)
        return DIAL_STALE_TICKET;
    return status == 403 && !self->io.ssl ? DIAL_NEEDS_TLS : DIAL_FAILED;
}

static bool swap_proofs(struct dialing *self)
{
    struct ticket_challenge challenge;
    while (self->size - self->head_size < sizeof challenge) {
        if (!read_more(self))
            return false;
    }
    struct cursor rest = cursor_over(self->answer + self->head_size, self->size - self->head_size);
    cursor_copy(&rest, challenge.nonce, sizeof challenge.nonce);
    /* A gateway that does not know the early header picks a nonce of its own. */
    self->early = self->early &&
                  memcmp(challenge.nonce, self->exchange.gateway_nonce, TICKET_NONCE_SIZE) == 0;
    memcpy(self->exchange.gateway_nonce, challenge.nonce, TICKET_NONCE_SIZE);
    cursor_copy(&rest, challenge.proof, sizeof challenge.proof);
    if (rest.left || !ticket_is_proof(&self->exchange, TICKET_STEP_GATEWAY, challenge.proof))
        return error_set(self->error, FAULT_UNTRUSTED,
                         "what answered cannot prove that it issued the ticket");
    uint8_t proof[TICKET_MAC_SIZE];
    ticket_prove(&self->exchange, TICKET_STEP_DIALER, proof);
    return self->early || timed_io_write(&self->io, proof, sizeof proof, self->error);
}

/* That is how a gateway refuses plain on a wire that needs TLS. */
static bool was_closed_unanswered(const struct dialing *self)
{
    return !self->io.ssl && !self->size && (self->error->cause == CAUSE_CLOSED);
}

static enum dial_result run(struct dialing *self)
{
    uint64_t status;
    if (!connect_tcp(self) || (self->request->tls && !start_tls(self)) || !take_ticket(self) ||
        !send_request(self))
        return DIAL_FAILED;
    if (!read_status(self, &status))
        return was_closed_unanswered(self) ? DIAL_NEEDS_TLS : DIAL_FAILED;
    if (status != 101)
        return read_refusal(self, status);
    return swap_proofs(self) ? DIAL_OPEN : DIAL_FAILED;
}

enum dial_result dial_open(const struct dial_request *request, struct dial_stream *out,
                           struct error *error)
{
    /* The route may be older than a change in what the kernel checks. */
    if (!request->tls && !socket_proves_arrival(request->target.index, &request->target.address)) {
        *out = (struct dial_stream){.fd = -1};
        error_set(error, FAULT_FAILED, "this system cannot prove the wire at that address");
        return DIAL_NEEDS_TLS;
    }
    struct dialing self = {.request = request,
                           .io = {-1, NULL, clock_ms() + request->timeout_ms, request->cancel},
                           .error = error};
    enum dial_result result = run(&self);
    OPENSSL_cleanse(&self.exchange, sizeof self.exchange);
    if (result == DIAL_OPEN) {
        *out = (struct dial_stream){self.io.fd, self.io.ssl, self.early};
        return result;
    }
    SSL_free(self.io.ssl);
    if (self.io.fd >= 0)
        close(self.io.fd);
    *out = (struct dial_stream){.fd = -1};
    return result;
}
