/* The files end of `PUT` and `GET /v1/files`. */
#pragma once

#include <stdatomic.h>

#include "services/transfer/site.h"

struct web_request {
    const struct site *site;
    const struct config *config;
    const struct msg_handoff *handoff;
    int connection, fd;      /* from the handoff (`fd` may be -1); both stay the caller's */
    const atomic_bool *stop; /* set when the job is cancelled; look at least every 100 ms */
    _Atomic uint64_t *moved; /* add each file byte, for `fourwire jobs` */
};

/* Runs in a thread of its own, until the request is over. */
bool web_serve(const struct web_request *request, struct error *error);
