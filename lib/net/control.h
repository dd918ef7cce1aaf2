/* Control requests to a peer's gateway: JSON over mutual TLS with the peer's key pinned, bound to
 * one interface. Each call blocks, and any thread may make one. */
#pragma once

#include "lib/base/address.h"
#include "lib/node/identity.h"
#include "proto/messages.h"

#define CONTROL_VERSION 1                      /* of the peer protocol */
#define CONTROL_REPLY_MAX ((size_t)512 * 1024) /* holds a card for each of LIMIT_PEERS */
#define CONTROL_LATE_MS 10                     /* a local wire has connected by then */
/* How long a dead wire may delay a working one: just enough for a lost SYN to be sent again. */
#define CONTROL_QUICK_CONNECT_MS 1100
#define CONTROL_CONNECT_MS 5000     /* enough for ARP and TCP at a round trip of 2 s */
#define CONTROL_ROUND_TRIPS 4       /* added to a deadline once TCP has measured one */
#define CONTROL_PATIENCE_MS 10000   /* how long a command keeps trying a peer that is silent */
#define CONTROL_ROUTE_CALL_MS 20000 /* for a call to the router that keeps trying so long */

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
    int timeout_ms; /* from when TCP has connected; CONTROL_ROUND_TRIPS are added */
    double rtt_ms;  /* set once TCP has connected */

    /* The rest is optional. */
    bool quick;        /* TCP gets CONTROL_QUICK_CONNECT_MS, not CONTROL_CONNECT_MS */
    const int *cancel; /* a descriptor that ends the wait for TCP when it is readable */
    /* Called with true if TCP has not connected after CONTROL_LATE_MS; with false if it then does.
     */
    void (*late)(void *context, bool late);
    void *context;
};

/* The error's text does not repeat the address. Its fault and cause are:
 *   FAULT_UNREACHABLE  CAUSE_TIMED_OUT if the wire was silent, CAUSE_UNREACHABLE if this host has
 * no route, CAUSE_NOT_RUNNING if the port refused, CAUSE_CLOSED if TCP connected but no gateway
 * answered FAULT_UNTRUSTED    CAUSE_UNTRUSTED for another key, CAUSE_PERMISSION for a 401 or 403
 *   FAULT_FAILED       anything else */
bool control_ask(const struct identity *identity, const struct control_target *target,
                 struct control_request *request, struct arena *arena, struct error *error);
