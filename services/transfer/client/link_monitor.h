/* Tells a wire that is cut from one that is slow. While TCP makes progress, the wire works. When it
 * makes none, a disk may be stalled, so we probe with connect(): the peer's kernel answers that
 * whatever its programs are doing. Only when that goes unanswered too is the wire cut. */
#pragma once

#include "lib/net/control.h"

#define LINK_MONITOR_LOCAL_MS 1800
#define LINK_MONITOR_PROBES 4

struct link_monitor {
    uint64_t progress;
    int64_t alive, first_probe, last_probe; /* clock_ms */
    int64_t rtt_ms;                         /* the last round trip that was measured */
    int probes[LINK_MONITOR_PROBES];
    size_t count;
};

void link_monitor_start(struct link_monitor *monitor, int64_t rtt_ms, int64_t now);
void link_monitor_stop(struct link_monitor *monitor);
/* False once the wire has been dead for `patience_ms` and three round trips. Call it at least every
 * 100 ms. */
bool link_monitor_check(struct link_monitor *monitor, const struct control_target *target,
                        uint64_t progress, int64_t now, int64_t patience_ms);
