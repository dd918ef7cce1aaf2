/* A job's progress, added up over its attempts: each restart of transfer counts from zero. */
#pragma once

#include "proto/messages.h"

struct tally {
    struct msg_job job; /* the total, valid until the next call */
    struct msg_job earlier;
    struct arena arena, earlier_arena;
    uint64_t furthest;
    unsigned fruitless;
    int64_t started_ns;
};

void tally_open(struct tally *tally, const struct msg_job_request *request);
void tally_update(struct tally *tally, const struct msg_job *attempt);
/* Closes an attempt. Returns how many in a row have got no further than an earlier one. */
unsigned tally_restart(struct tally *tally, const char *reason);
/* Ends the job as a failure. */
void tally_end(struct tally *tally, const char *state, const char *reason);
/* Copies the total into `arena`, and releases the rest. */
void tally_close(struct tally *tally, struct msg_job *out, struct arena *arena);
