/* What the router found at a candidate. A message carries words, so that JSON shows text; code
 * works with these enums. */
#pragma once

#include "proto/messages.h"

#define CANDIDATE_ROUTED "routed" /* the kind of one that is beyond a router */

enum candidate_state {
    CANDIDATE_PENDING,
    CANDIDATE_OK,
    CANDIDATE_UNTRUSTED,
    CANDIDATE_FAILED,
};

enum candidate_failure {
    FAILURE_NONE,
    FAILURE_SILENT,
    FAILURE_NO_ROUTE, /* this host has none to the address; for the mesh, it does not reach it */
    FAILURE_REFUSED,
    FAILURE_NO_GATEWAY, /* TCP connected, but no gateway answered */
    FAILURE_WRONG_KEY,
    FAILURE_NOT_PAIRED,
    FAILURE_OTHER,
};

const char *candidate_state_name(enum candidate_state state);
const char *candidate_failure_name(enum candidate_failure failure);
/* A word that is not known gives the enum's last value. */
enum candidate_state candidate_state(const struct msg_candidate *candidate);
enum candidate_failure candidate_failure(const struct msg_candidate *candidate);

bool candidate_works(const struct msg_candidate *candidate);
/* The route's first candidate that works, or NULL. */
const struct msg_candidate *candidate_chosen(const struct msg_route *route);
