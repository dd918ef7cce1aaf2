/* Makes one GET of a peer at every address that it may have, until one of them answers. Any answer
 * will do: discovery does not choose routes. */
#pragma once

#include "lib/net/control.h"
#include "services/discovery/discovery.h"

#define PARALLEL_GET_HEAD_START_MS \
    25                              /* of the likeliest address, which usually spares the others */
#define PARALLEL_GET_ANSWER_MS 1500 /* for TLS and HTTP, once TCP has connected */

struct peer_address {
    unsigned index; /* of our interface */
    struct address address;
    uint16_t port;
};

struct parallel_get_result {
    const char *tls_sha256;
    int64_t began;                       /* in ns */
    const struct control_target *target; /* that answered, or NULL */
    const void *reply;
    bool patient;       /* as in the plan */
    struct error error; /* if none did, the failure that says most */
};

struct parallel_get_request {
    const struct msg_peer *peer;
    const struct peer_address *hints; /* tried first, if they are on-link */
    size_t hint_count;
    const char *path, *job;
    bool patient; /* waits for a slow wire to connect */
    const struct schema *reply_schema;
    /* Called once, on the loop, and not from within parallel_get_start. */
    void (*done)(void *context, const struct parallel_get_result *outcome);
    void *context;
};

/* Copies what it needs. False, with no call of `done`, if there is no address to try. */
bool parallel_get_start(struct discovery *discovery, const struct parallel_get_request *plan);
