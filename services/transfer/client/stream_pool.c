#include "services/transfer/client/stream_pool.h"

#include <string.h>

#include "services/transfer/stream/job_frame.h"

#define REDIAL_MS 50
#define YOUNG_MS 1000
#define FUTILE_MAX 200
/* A stream is worth opening for this much work. */
#define BYTES_A_STREAM ((uint64_t)2 << 20)
#define FILES_A_STREAM 256

void stream_pool_add(struct stream_pool *pool, const struct connector *connector, int64_t now)
{
    struct pool_link link = {.connector = *connector};
    struct msg_job_wire facts = {.kind = connector->kind,
                                 .link = connector->link,
                                 .interface = connector->interface,
                                 .tls = connector->tls};
    int wire = job_wire(pool->session->job, &facts, &link.stats);
    if (wire < 0 || pool->count == LIMIT_WIRES)
        return;
    link.wire = (uint64_t)wire;
    link_monitor_start(&link.monitor, connector->rtt_ms, now);
    pool->links[pool->count++] = link;
}

void stream_pool_drop(struct stream_pool *pool, size_t index)
{
    struct pool_link *link = &pool->links[index];
    struct stream_worker *worker;
    LIST_FOREACH (worker, &pool->workers, link) {
        if (worker->job_frame.wire == link->wire)
            stream_worker_dismiss(worker);
    }
    link_monitor_stop(&link->monitor);
    memmove(link, link + 1, (--pool->count - index) * sizeof *link);
}

static void lose(struct stream_pool *pool, struct pool_link *link, const struct error *why)
{
    struct connector connector = link->connector;
    stream_pool_drop(pool, (size_t)(link - pool->links));
    pool->lost(pool->context, &connector, why);
}

static struct pool_link *link_of(struct stream_pool *pool, const struct stream_worker *worker)
{
    for (size_t i = 0; i < pool->count && !worker->dismissed; i++) {
        if (pool->links[i].wire == worker->job_frame.wire)
            return &pool->links[i];
    }
    return NULL;
}

static void count_streams(struct stream_pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        pool->links[i].open = pool->links[i].dialling = 0;
    const struct stream_worker *worker;
    LIST_FOREACH (worker, &pool->workers, link) {
        struct pool_link *link = link_of(pool, worker);
        enum stream_worker_state state = worker->state;
        if (link) {
            link->open += state == STREAM_WORKER_OPEN;
            link->dialling += state != STREAM_WORKER_OPEN;
        }
        pool->welcomed = pool->welcomed || state == STREAM_WORKER_OPEN;
    }
}

static void refuse(struct stream_pool *pool, enum standing standing, const struct error *error)
{
    if (pool->standing == STANDING_JOINED) {
        pool->standing = standing;
        pool->refusal = *error;
    }
}

static void bury(struct stream_pool *pool, struct stream_worker *worker, int64_t now)
{
    struct pool_link *link = link_of(pool, worker);
    struct error *error = &worker->error;
    pool->welcomed = pool->welcomed || worker->opened;
    if (worker->standing != STANDING_JOINED)
        refuse(pool, worker->standing, error);
    if (!link)
        return;
    link->dial_at = now + REDIAL_MS;
    if (worker->opened && worker->lived_ms < YOUNG_MS && ++pool->futile > FUTILE_MAX) {
        error_wrap(error, "streams keep breaking before anything gets across");
        refuse(pool, STANDING_REFUSED, error);
    } else if (!worker->opened && error->fault == FAULT_USAGE) {
        refuse(pool, STANDING_REFUSED, error);
    } else if (!worker->opened && !link->open && worker->standing == STANDING_JOINED) {
        lose(pool, link, error);
    }
}

static void reap(struct stream_pool *pool, int64_t now)
{
    for (struct stream_worker *worker = LIST_FIRST(&pool->workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        if (worker->state == STREAM_WORKER_OVER) {
            LIST_REMOVE(worker, link);
            bury(pool, worker, now);
            stream_worker_free(worker);
        }
    }
}

static bool is_alive(struct stream_pool *pool, struct pool_link *link, int64_t now,
                     struct error *why)
{
    bool up = context_link_is_up(pool->session->job->ctx, link->connector.index);
    link->link_seen = link->link_seen || up;
    if (link->link_seen && !up)
        return error_set(why, FAULT_UNREACHABLE, "its link went down");
    struct control_target target = connector_target(&link->connector);
    bool local = wire_is_physical(wire_parse(link->connector.link));
    return link_monitor_check(&link->monitor, &target,
                              stream_set_progress(&pool->session->stream_set, link->wire), now,
                              local ? LINK_MONITOR_LOCAL_MS : LINK_MONITOR_OVERLAY_MS) ||
           error_set(why, FAULT_UNREACHABLE, "it stopped carrying packets");
}

/* Until the peer knows the session, one stream goes ahead alone. */
static size_t streams_deserved(const struct stream_pool *pool, const struct pool_link *link)
{
    const struct job *job = pool->session->job;
    const struct msg_tally *tally = &job->tally;
    uint64_t most = job->request.streams ? job->request.streams : link->connector.streams;
    uint64_t deserved = 1 + tally->bytes / BYTES_A_STREAM + tally->files / FILES_A_STREAM;
    if (!pool->welcomed)
        return link == pool->links;
    return !link->proven ? 1 : deserved < most ? deserved : most;
}

static void top_up(struct stream_pool *pool, struct pool_link *link, int64_t now)
{
    struct msg_frame_job job_frame = job_frame_of(&pool->session->job->request, pool->session->id);
    job_frame.wire = link->wire;
    job_frame.joined = pool->welcomed;
    job_frame.terms = pool->session->terms;
    while (now >= link->dial_at && link->open + link->dialling < streams_deserved(pool, link)) {
        struct error error;
        job_frame.stream = ++pool->numbers;
        struct stream_worker *worker =
            stream_worker_start(pool->session, &link->connector, &job_frame, link->stats, &error);
        if (!worker) {
            log_debug("%s", error.text);
            link->dial_at = now + YOUNG_MS;
            return;
        }
        LIST_INSERT_HEAD(&pool->workers, worker, link);
        link->dialling++;
    }
}

size_t stream_pool_tend(struct stream_pool *pool, int64_t now)
{
    const struct msg_tally *tally = &pool->session->job->tally;
    if (tally->bytes_done + tally->files_done != pool->advance)
        pool->futile = 0;
    pool->advance = tally->bytes_done + tally->files_done;
    count_streams(pool);
    reap(pool, now);
    count_streams(pool);
    for (size_t i = pool->count; i--;) {
        struct error why;
        if (!is_alive(pool, &pool->links[i], now, &why))
            lose(pool, &pool->links[i], &why);
    }
    for (size_t i = 0; i < pool->count; i++) {
        struct pool_link *link = &pool->links[i];
        if (link->open && !link->proven) {
            struct connector connector = link->connector;
            link->proven = true;
            pool->opened(pool->context, &connector);
        }
    }
    size_t open = 0;
    for (size_t i = 0; i < pool->count && pool->standing == STANDING_JOINED; i++) {
        top_up(pool, &pool->links[i], now);
        open += pool->links[i].open;
    }
    return open;
}

bool stream_pool_is_open(struct stream_pool *pool)
{
    const struct stream_worker *worker;
    LIST_FOREACH (worker, &pool->workers, link) {
        if (worker->state == STREAM_WORKER_OPEN && !worker->dismissed)
            return true;
    }
    return false;
}

void stream_pool_disband(struct stream_pool *pool)
{
    while (pool->count)
        stream_pool_drop(pool, 0);
    for (struct stream_worker *worker = LIST_FIRST(&pool->workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        pool->welcomed = pool->welcomed || worker->state != STREAM_WORKER_DIALLING;
        stream_worker_free(worker);
    }
    LIST_INIT(&pool->workers);
}
