/* The search for the largest packet that a tunnel's path carries (RFC 8899). No I/O. Sizes are of
 * inner packets, and times are milliseconds.
 *
 * A round is one probe of the size in question, and a small one behind it. If only the small one is
 * answered, the large one was lost. If neither is, the round says nothing about size. */
#pragma once

#include "services/mesh/common/tunnel.h"

#define PMTU_MIN 514 /* 576 bytes outside, over IPv4 */
#define PMTU_PROBES_MAX 3
#define PMTU_CONFIRM_MS 2000
#define PMTU_RAISE_MIN_MS 15000
#define PMTU_RAISE_MAX_MS 600000

/* Start from {0}. */
struct pmtu {
    size_t mtu;    /* in force; 0 until it is first started */
    bool answered; /* so the peer also joins pieces, and heeds the outer ECN field */

    size_t base;
    size_t low, high; /* the largest size that is confirmed or 0, and the smallest that failed */
    bool searching;
    bool stepped; /* this search has tried the size just above `low` */
    uint32_t round;
    size_t probing;   /* the size of the open round, or 0 */
    bool small_heard; /* in that round */
    unsigned losses, silences;
    int64_t due, raise_at, raise_ms;
};

/* For a new path of that address family. The size in force stays until more is known. */
void pmtu_start(struct pmtu *pmtu, int family, int64_t now);
/* The size to probe now as `pmtu->round`, or 0. `busy` says that large packets have left since the
 * last probe: only then is a known size confirmed again. */
size_t pmtu_tick(struct pmtu *pmtu, bool busy, int64_t now);
/* When to call pmtu_tick again, unless the tunnel becomes busy before. */
int64_t pmtu_next(const struct pmtu *pmtu, bool busy);
/* The peer has received a probe of this round and size. */
void pmtu_answered(struct pmtu *pmtu, uint32_t round, size_t size, int64_t now);
/* The peer has sent a probe itself, so it is there to answer. */
void pmtu_probed(struct pmtu *pmtu, int64_t now);
