/* The wires that a session is using at the end that dials, and the streams on each: opens one, plus
 * one for each 2 MiB and each 256 files, up to --streams or what stream_count allows. It opens
 * again those that break, and notices when a wire has gone. For the job's own thread. */
#pragma once

#include "services/transfer/client/connector.h"
#include "services/transfer/client/link_monitor.h"
#include "services/transfer/client/stream_count.h"
#include "services/transfer/session/session.h"

/* A wire that is in use, or being tried. */
struct pool_link {
    struct connector connector;
    uint64_t wire; /* its number in the job */
    struct link_stats *stats;
    struct link_monitor monitor;
    struct stream_count count;
    bool proven;       /* a stream has opened on it */
    bool ahead_failed; /* a stream that connected ahead of the welcome has failed */
    bool link_seen;    /* discovery has shown its link up */
    int64_t dial_at;   /* clock_ms */
    size_t open, dialling;
};

struct stream_pool {
    struct session *session;
    struct pool_link links[LIMIT_WIRES];
    size_t count;
    SLIST_HEAD(, stream_worker) workers;
    uint64_t numbers;     /* the last that was given to a stream */
    bool welcomed;        /* the peer knows the session */
    unsigned short_lived; /* streams that broke within a second, since the job last advanced */
    uint64_t advance;     /* files and bytes done, when last seen */

    /* Each is called after the change. */
    void (*opened)(void *context, const struct connector *connector);
    void (*lost)(void *context, const struct connector *connector, const struct error *why);
    void *context;

    /* Set when the peer has refused, lost or finished the session. */
    enum standing standing;
    struct error refusal;
};

void stream_pool_add(struct stream_pool *pool, const struct connector *connector, int64_t now);
void stream_pool_drop(struct stream_pool *pool, size_t index);
/* Does all that is due. Returns how many streams are open. */
size_t stream_pool_poll(struct stream_pool *pool, int64_t now);
bool stream_pool_is_open(struct stream_pool *pool);
/* Gives every stream up, and waits for them. */
void stream_pool_close(struct stream_pool *pool);
