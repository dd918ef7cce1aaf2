/* Control requests to a peer's gateway: JSON over mutual TLS with the peer's key pinned, bound to
 * one interface. Each call blocks, and any thread may make one. */
#pragma once

#include "lib/address.h"
#include "lib/identity.h"
#include "proto/messages.h"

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
};

/* Fails with FAULT_UNREACHABLE if nothing answered, FAULT_UNTRUSTED if the key there is another or
 * the answer was 401 or 403, else FAULT_FAILED. The text does not repeat the address. */
bool control_ask(const struct identity *identity, const struct control_target *target,
                 struct control_request *request, struct arena *arena, struct error *error);
