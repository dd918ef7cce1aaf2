/* The requests that one stream has sent and had no reply to, oldest first. No I/O. For one thread,
 * but any may read `oldest`. */
#pragma once

#include "services/transfer/sender/item.h"

#define FLIGHTS_MAX 2048

struct flights {
    struct flight *ring;
    size_t first, count;
    size_t loaded;          /* those that carry data, with one that has only boarded */
    _Atomic int64_t oldest; /* clock_ms, no later than when the first of those left; 0 with none */
};

void flights_init(struct flights *flights);
void flights_free(struct flights *flights);

/* A request begins to leave; `count` must be under FLIGHTS_MAX. `left` is clock_ms if it carries
 * data, else 0. Earlier ones may land before flights_launch says that all of it has left. */
void flights_board(struct flights *flights, const struct request *request, int64_t left);
void flights_launch(struct flights *flights);
/* Takes out the oldest that was launched; false if there is none. */
bool flights_land(struct flights *flights, struct request *out);
