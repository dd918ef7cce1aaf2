/* Finds the rate at which to send to one address so that the wire stays full and the queue at its
 * bottleneck short. No I/O: it is told what each round delivered. Start from {0}.
 * docs/internals/congestion.md has the reasons. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SEND_RATE_FULL_US 6000     /* a queue of this length shows that the wire is full */
#define SEND_RATE_TARGET_US 17000  /* a longer one lowers the rate */
#define SEND_RATE_FIRST_US 30000   /* and this sets a limit where there is none */
#define SEND_RATE_LEAST (32 << 10) /* bytes a second */
#define SEND_RATE_MOST 10000000    /* a faster wire is left to TCP */

/* What happened in about one round trip. */
struct send_round {
    int64_t length_us;
    int64_t queue_us; /* by how much the round trip exceeds the shortest that was seen */
    uint64_t rate;    /* bytes a second that arrived */
    bool backlog;     /* bytes were waiting to be sent */
};

struct send_rate {
    uint64_t rate;                 /* bytes a second; 0 for no limit */
    uint64_t earlier[2];           /* what arrived in the last rounds, the latest first */
    uint64_t best_rate, peak_rate; /* the most that arrived: lately, and since the last pause */
    unsigned yields, good_rounds;
    unsigned growth_percent;
    unsigned cuts;             /* rounds in a row that have lowered the rate */
    int64_t longest_queue_us;  /* in those */
    int64_t pause_us, left_us; /* of the last time without a limit, for another's queue */
};

void send_rate_update(struct send_rate *limit, const struct send_round *round);
