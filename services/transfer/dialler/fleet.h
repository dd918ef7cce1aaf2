/* The wires that a session is using at the end that dials, and the streams on each: opens as many
 * as the work deserves, opens again those that break, and notices when a wire has gone. For the
 * job's own thread. */
#pragma once

#include "services/transfer/dialler/runner.h"
#include "services/transfer/dialler/vigil.h"

/* A wire that is in use, or being tried. */
struct way {
    struct approach approach;
    uint64_t wire; /* its number in the job */
    struct meter *meter;
    struct vigil vigil;
    bool proven;     /* a stream has opened on it */
    bool link_seen;  /* discovery has shown its link up */
    int64_t dial_at; /* clock_ms */
    size_t open, dialling;
};

struct fleet {
    struct session *session;
    struct way ways[LIMIT_WIRES];
    size_t count;
    LIST_HEAD(, runner) runners;
    uint64_t numbers; /* the last that was given to a stream */
    bool welcomed;    /* the peer knows the session */
    unsigned futile;  /* streams that broke young since the job last advanced */
    uint64_t advance; /* files and bytes done, when last seen */

    /* Each is called after the change. */
    void (*opened)(void *context, const struct approach *approach);
    void (*lost)(void *context, const struct approach *approach, const struct error *why);
    void *context;

    /* Set when the peer has settled the session's fate. */
    enum standing standing;
    struct error refusal;
};

void fleet_add(struct fleet *fleet, const struct approach *approach, int64_t now);
void fleet_drop(struct fleet *fleet, size_t index);
/* Does all that is due. Returns how many streams are open. */
size_t fleet_tend(struct fleet *fleet, int64_t now);
/* Gives every stream up, and waits for them. */
void fleet_disband(struct fleet *fleet);
