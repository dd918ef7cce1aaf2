/* The requests that one stream has sent and had no reply to, oldest first. No I/O. For one thread,
 * but any may read `oldest`. */
#pragma once

#include "services/transfer/sender/item.h"

#define INFLIGHT_MAX 2048

struct inflight {
    struct flight *ring;
    size_t first, count;
    size_t loaded;          /* those that carry data, with one that has only boarded */
    _Atomic int64_t oldest; /* clock_ms, no later than when the first of those left; 0 with none */
};

void inflight_init(struct inflight *inflight);
void inflight_free(struct inflight *inflight);

/* A request begins to leave; `count` must be under INFLIGHT_MAX. `left` is clock_ms if it carries
 * data, else 0. Earlier ones may land before inflight_launch says that all of it has left. */
void inflight_board(struct inflight *inflight, const struct request *request, int64_t left);
void inflight_launch(struct inflight *inflight);
/* Takes out the oldest that was launched; false if there is none. */
bool inflight_land(struct inflight *inflight, struct request *out);
