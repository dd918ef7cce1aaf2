/* Counting and logging the callers that are turned away. Safe from any thread; start from {0}. */
#pragma once

#include "lib/base/log.h"
#include "services/gateway/admission.h"

enum refusal {
    REFUSAL_UNKNOWN_LINK,
    REFUSAL_NOT_PRIVATE,
    REFUSAL_NEEDS_TLS,
    REFUSAL_NOT_ADVERTISED,
    REFUSAL_HANDSHAKE,
    REFUSAL_BAD_REQUEST,
    REFUSAL_TOO_SLOW,
    REFUSAL_TOO_MANY,
    REFUSAL_NOT_PAIRED,
    REFUSAL_TICKET,
    REFUSAL_INVITATION,
    REFUSAL_COUNT,
};

/* Each reason has its own limit on log lines, so that a flood of one kind hides no other. */
struct refusals {
    _Atomic uint64_t counts[REFUSAL_COUNT];
    struct log_limit limits[REFUSAL_COUNT];
};

const char *refusal_name(enum refusal reason);
void refusal_note(struct refusals *refusals, enum refusal reason, const struct conn_info *info,
                  const struct admission *admission, const char *why);
