/* The requests that one stream has sent and had no reply to, oldest first. No I/O. For one thread,
 * but any may read `oldest`. */
#pragma once

#include "services/transfer/sender/item.h"

#define INFLIGHT_MAX 2048

struct inflight {
    struct inflight_entry *ring;
    size_t first, count;
    size_t with_data;       /* those that carry data, counting one that is still being written */
    _Atomic int64_t oldest; /* clock_ms, no later than when the first of those left; 0 with none */
};

void inflight_init(struct inflight *inflight);
void inflight_free(struct inflight *inflight);

/* A request's frame is about to be written; `count` must be under INFLIGHT_MAX. `left` is clock_ms
 * if it carries data, else 0. Earlier ones may be answered before inflight_written says that it is
 * all written. */
void inflight_begin(struct inflight *inflight, const struct request *request, int64_t left);
void inflight_written(struct inflight *inflight);
/* Takes out the oldest that was written; false if there is none. */
bool inflight_pop(struct inflight *inflight, struct request *out);
