/* Keeps a job in touch with its peer: asks the router for wires, moves to better ones, and waits
 * for as long as it may when there is none. For the job's own thread. */
#pragma once

#include "services/transfer/client/failover.h"
#include "services/transfer/client/stream_pool.h"

struct wire_keeper {
    struct job *job;
    struct session *session;
    struct stream_pool pool;
    struct failover failover;
    struct route_query *query;
    size_t open;    /* streams, when last polled */
    int64_t ask_at; /* clock_ms; 0 for not at all */
    uint64_t views; /* the context's, when last seen */
    bool begun;     /* a stream has opened, so --retry applies */
    bool asked;
    char avoid[LIMIT_ADDRESS + LIMIT_INTERFACE + 2];
    int64_t polled;
    int64_t waiting_since; /* 0 while a stream is open */
    struct error problem;  /* the last reason for having no wire */
    bool fatal;            /* waiting will not help */
    struct connector last; /* the last that worked */
};

void wire_keeper_init(struct wire_keeper *keeper, struct job *job);
void wire_keeper_free(struct wire_keeper *keeper);
/* For each session. stream_pool_close ends it. */
void wire_keeper_begin(struct wire_keeper *keeper, struct session *session);
/* Does all that is due. Anything but STANDING_JOINED ends the session, and `error` says why. */
enum standing wire_keeper_poll(struct wire_keeper *keeper, struct error *error);
/* A source learns from our last reply that all has arrived, and then hangs up. If we hung up first,
 * the reset could overtake that reply, and the source would wait for us to come back. */
void wire_keeper_await_hang_up(struct wire_keeper *keeper);
/* After a session that failed at this end. Without it the peer would wait for the job to come back.
 */
void wire_keeper_send_stop(struct wire_keeper *keeper, uint64_t session, const struct error *why);
