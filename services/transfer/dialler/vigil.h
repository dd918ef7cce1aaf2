/* Tells a wire that is cut from one that is slow. While TCP makes progress, the wire works. When it
 * makes none, a disk may be stalled, so we knock: the peer's kernel answers a new connection
 * whatever its programs are doing. Only when that goes unanswered too is the wire cut. */
#pragma once

#include "lib/control.h"

#define VIGIL_LOCAL_MS 1800
#define VIGIL_OVERLAY_MS 8000
#define VIGIL_KNOCKS 4

struct vigil {
    uint64_t progress;
    int64_t alive, first_knock, last_knock; /* clock_ms */
    int knocks[VIGIL_KNOCKS];
    size_t count;
};

void vigil_start(struct vigil *vigil, int64_t now);
void vigil_stop(struct vigil *vigil);
/* False once the wire has been dead for `patience_ms`. Call it at least every 100 ms. */
bool vigil_check(struct vigil *vigil, const struct control_target *target, uint64_t progress,
                 int64_t now, int64_t patience_ms);
