#include "proto/candidate.h"

#include <string.h>

static const char *const states[] = {"pending", "ok", "untrusted", "failed"};
static const char *const failures[] = {"",           "silent",    "no_route",   "refused",
                                       "no_gateway", "wrong_key", "not_paired", "other"};

static unsigned find(const char *const *names, unsigned last, const char *name)
{
    unsigned value = 0;
    while (name && value < last && strcmp(names[value], name) != 0)
        value++;
    return value;
}

const char *candidate_state_name(enum candidate_state state)
{
    return states[state];
}

const char *candidate_failure_name(enum candidate_failure failure)
{
    return failures[failure];
}

enum candidate_state candidate_state(const struct msg_candidate *candidate)
{
    return find(states, CANDIDATE_FAILED, candidate->state);
}

enum candidate_failure candidate_failure(const struct msg_candidate *candidate)
{
    return find(failures, FAILURE_OTHER, candidate->failure);
}

bool candidate_works(const struct msg_candidate *candidate)
{
    return candidate_state(candidate) == CANDIDATE_OK;
}

const struct msg_candidate *candidate_chosen(const struct msg_route *route)
{
    for (size_t i = 0; i < route->candidates.count; i++) {
        if (candidate_works(&route->candidates.items[i]))
            return &route->candidates.items[i];
    }
    return NULL;
}
