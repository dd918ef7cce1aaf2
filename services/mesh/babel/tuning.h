/* Every cost, timer and limit of Babel. Times are microseconds. docs/internals/babel.md explains
 * them. */
#pragma once

#include <stdint.h>

#define MS ((int64_t)1000)
#define SECONDS (1000 * MS)
#define CENTISECOND (10 * MS) /* the unit of intervals on the wire */
#define NEVER INT64_MAX

/* Costs. A hop weighs 6 ms, so a relay that saves 20 ms clears both it and the margin. */
#define COST_HOP 96
#define COST_PER_MS 16
#define COST_FREE_RTT (3 * MS) /* up to here a round trip is mostly scheduling noise */
#define COST_RTT_MAX 16384
#define COST_TOTAL_LOSS 32768 /* times the share of round trips that fail */
#define COST_LOSS_MAX 16384
#define COST_OUTAGE 4096

/* Selection. Another route must be better by the margin, and for SWITCH_AFTER unless by a
 * quarter. */
#define SWITCH_MARGIN(metric) (64u + (metric) / 32u)
#define SWITCH_NOISE_MAX(metric) ((metric) / 20u) /* what jitter may add to the margin */
#define SWITCH_AFTER (2 * SECONDS)
#define TRIGGER_THRESHOLD(metric) (16 + (metric) / 32) /* a change that triggers an update */

/* Measuring. */
#define RTT_SAMPLES 32
#define RTT_RUN_DOWN 6 /* samples in a row that lower the round trip */
#define RTT_RUN_UP 8
#define RTT_RUN_LONG 16
#define STAMP_AGE_MAX (180 * SECONDS) /* RFC 9616 3.3 */
#define STAMP_TIMEOUT (60 * SECONDS)  /* then acknowledgments time the link */
#define LOSS_WEIGHT 40                /* probes in the moving average */
#define LOSS_BAD 0.10
#define LOSS_CLEAN 0.03
#define OUTAGE_PENALTY (4 * SECONDS) /* after an outage; doubled for each recent one */
#define OUTAGE_DOUBLINGS 4
#define OUTAGE_MEMORY (600 * SECONDS)

/* A busy link's own traffic may cause delay and loss, so these must last this long to count. */
#define BUSY_BYTES_PER_SECOND 50000
#define BUSY_LINGER (3 * SECONDS)
#define BUSY_QUEUE (200 * MS) /* the longest delay that looks like a queue */
#define BUSY_WAIT_QUEUE (120 * SECONDS)
#define BUSY_WAIT_DELAY (10 * SECONDS)
#define BUSY_WAIT_LOSS (3 * SECONDS)
#define BUSY_WAIT_SELF_CAUSED \
    (600 * SECONDS) /* once the link's own traffic has proved to be the cause */
#define SELF_CAUSED_MEMORY (3600 * SECONDS)

/* Neighbours. */
#define HELLO_INTERVAL (1 * SECONDS)
#define HELLO_JITTER (100 * MS)
#define HELLO_SPACING (125 * MS)               /* of a new link's first RTT_SAMPLES */
#define HELLO_ASSUMED (4 * SECONDS)            /* until a neighbour names its interval */
#define HELLO_HISTORY 16                       /* a wider gap means a restart (RFC 8966 A.1) */
#define IHU_INTERVAL (4 * SECONDS)             /* promised; in fact each Hello has one */
#define HOLD_TIME(interval) ((interval)*7 / 2) /* RFC 8966 B */
#define UNMEASURED_WAIT (2 * SECONDS)          /* then a link is used without a round trip */
#define SILENCE (1200 * MS)                    /* starts the probes */
#define PROBE_SPACING (100 * MS)
#define PROBES_FATAL 7
#define PROBES_AFTER_LOSS 30
#define PROBES_PENDING 32
#define PROBE_TIMEOUT (1500 * MS) /* and two round trips */

/* Updates and requests. */
#define UPDATE_INTERVAL (30 * SECONDS)
#define UPDATE_MARGIN (1 * SECONDS) /* by which a full table is early (RFC 8966 3.1) */
#define UPDATE_SPACING (10 * MS)
#define UPDATE_TIMEOUT (300 * MS) /* and two round trips */
#define UPDATE_COPIES 5           /* RFC 8966 3.7.2 */
#define UPDATE_WINDOW 32          /* packets that await an acknowledgment */
#define DUMP_SPACING (1 * SECONDS)
#define SWEEP_SPACING (50 * MS)
#define SOURCE_LIFE (180 * SECONDS)
#define HOLD_LEAST (3 * SECONDS)
#define UNFEASIBLE_GRACE (3 * SECONDS)
#define REQUEST_HOPS 64
#define REQUEST_WAIT (500 * MS) /* doubled at each repeat */
#define REQUEST_WAIT_MAX (16 * SECONDS)
#define REQUEST_REDUNDANT (400 * MS)
#define CATCH_UP_TIME (600 * SECONDS) /* longer than any router remembers an earlier run */

/* Limits. What exceeds one is ignored. */
#define PREFIXES_MAX 32768
#define ROUTES_MAX 262144
#define NEIGHBOUR_ROUTES_MAX 4096    /* also of prefixes that it was first to name */
#define NEIGHBOUR_ROUTES_RESERVED 16 /* allowed even when others have filled the table */
#define PREFIX_SOURCES_MAX 16
#define NEIGHBOUR_TLVS_PER_SECOND 10000
#define NEIGHBOUR_TLVS_BURST 30000

static inline int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}
