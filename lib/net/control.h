/* Control requests to a peer's gateway: JSON over mutual TLS with the peer's key pinned, bound to
 * one interface. Each call blocks, and any thread may make one. */
#pragma once

#include "lib/base/address.h"
#include "lib/node/identity.h"
#include "proto/messages.h"

#define CONTROL_VERSION 1 /* of the peer protocol */
#define CONTROL_REPLY_MAX ((size_t)64 * 1024)
#define CONTROL_LATE_MS 10
/* A dead wire's cost: just long enough for a lost SYN to be sent again. */
#define CONTROL_CONNECT_MS 1100

struct control_target {
    const char *interface; /* ours */
    unsigned index;
    struct address address;
    uint16_t port;
    const char *tls_sha256;
};

struct control_request {
    const char *path;            /* "/v1/health" */
    const char *job;             /* sent as Fourwire-Job, for the peer's log; may be NULL */
    const struct schema *schema; /* of `body`; NULL makes it a GET */
    const void *body;
    const struct schema *reply_schema;
    void *reply;
    int timeout_ms;
    double rtt_ms; /* set on success: the time that TCP took to connect */

    /* The rest is optional. Without `connect_ms`, `timeout_ms` is for the whole request. With it,
     * TCP has that long; `timeout_ms` then starts once it has connected, and grows with the round
     * trip. */
    int connect_ms;
    const int *cancel; /* a descriptor that ends the wait for TCP when it is readable */
    /* Called with true if TCP has not connected after CONTROL_LATE_MS; with false if it then does.
     */
    void (*late)(void *context, bool late);
    void *context;
};

/* Fails with FAULT_UNREACHABLE if nothing answered, FAULT_UNTRUSTED if the key there is another or
 * the answer was 401 or 403, else FAULT_FAILED. The text does not repeat the address, and
 * error->number is ETIMEDOUT if the wire was silent. */
bool control_ask(const struct identity *identity, const struct control_target *target,
                 struct control_request *request, struct arena *arena, struct error *error);
