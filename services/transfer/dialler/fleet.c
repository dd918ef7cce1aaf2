#include "services/transfer/dialler/fleet.h"

#include <string.h>

#include "services/transfer/wire/greeting.h"

#define REDIAL_MS 50
#define YOUNG_MS 1000
#define FUTILE_MAX 200
/* A stream is worth opening for this much work. */
#define BYTES_A_STREAM ((uint64_t)2 << 20)
#define FILES_A_STREAM 256

void fleet_add(struct fleet *fleet, const struct approach *approach, int64_t now)
{
    struct way way = {.approach = *approach};
    struct msg_job_wire facts = {.kind = approach->kind,
                                 .link = approach->link,
                                 .interface = approach->interface,
                                 .tls = approach->tls};
    int wire = job_wire(fleet->session->job, &facts, &way.meter);
    if (wire < 0 || fleet->count == LIMIT_WIRES)
        return;
    way.wire = (uint64_t)wire;
    vigil_start(&way.vigil, now);
    fleet->ways[fleet->count++] = way;
}

void fleet_drop(struct fleet *fleet, size_t index)
{
    struct way *way = &fleet->ways[index];
    struct runner *runner;
    LIST_FOREACH (runner, &fleet->runners, link) {
        if (runner->greeting.wire == way->wire)
            runner_dismiss(runner);
    }
    vigil_stop(&way->vigil);
    memmove(way, way + 1, (--fleet->count - index) * sizeof *way);
}

static void lose(struct fleet *fleet, struct way *way, const struct error *why)
{
    struct approach approach = way->approach;
    fleet_drop(fleet, (size_t)(way - fleet->ways));
    fleet->lost(fleet->context, &approach, why);
}

static struct way *way_of(struct fleet *fleet, const struct runner *runner)
{
    for (size_t i = 0; i < fleet->count && !runner->dismissed; i++) {
        if (fleet->ways[i].wire == runner->greeting.wire)
            return &fleet->ways[i];
    }
    return NULL;
}

static void count_streams(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++)
        fleet->ways[i].open = fleet->ways[i].dialling = 0;
    const struct runner *runner;
    LIST_FOREACH (runner, &fleet->runners, link) {
        struct way *way = way_of(fleet, runner);
        enum runner_state state = runner->state;
        if (way) {
            way->open += state == RUNNER_OPEN;
            way->dialling += state != RUNNER_OPEN;
        }
        fleet->welcomed = fleet->welcomed || state == RUNNER_OPEN;
    }
}

static void refuse(struct fleet *fleet, enum standing standing, const struct error *error)
{
    if (fleet->standing == STANDING_JOINED) {
        fleet->standing = standing;
        fleet->refusal = *error;
    }
}

static void bury(struct fleet *fleet, struct runner *runner, int64_t now)
{
    struct way *way = way_of(fleet, runner);
    struct error *error = &runner->error;
    fleet->welcomed = fleet->welcomed || runner->opened;
    if (runner->standing != STANDING_JOINED)
        refuse(fleet, runner->standing, error);
    if (!way)
        return;
    way->dial_at = now + REDIAL_MS;
    if (runner->opened && runner->lived_ms < YOUNG_MS && ++fleet->futile > FUTILE_MAX) {
        error_wrap(error, "streams keep breaking before anything gets across");
        refuse(fleet, STANDING_REFUSED, error);
    } else if (!runner->opened && error->fault == FAULT_USAGE) {
        refuse(fleet, STANDING_REFUSED, error);
    } else if (!runner->opened && !way->open && runner->standing == STANDING_JOINED) {
        lose(fleet, way, error);
    }
}

static void reap(struct fleet *fleet, int64_t now)
{
    for (struct runner *runner = LIST_FIRST(&fleet->runners), *next; runner; runner = next) {
        next = LIST_NEXT(runner, link);
        if (runner->state == RUNNER_OVER) {
            LIST_REMOVE(runner, link);
            bury(fleet, runner, now);
            runner_free(runner);
        }
    }
}

static bool is_alive(struct fleet *fleet, struct way *way, int64_t now, struct error *why)
{
    bool up = site_link_is_up(fleet->session->job->site, way->approach.index);
    way->link_seen = way->link_seen || up;
    if (way->link_seen && !up)
        return error_set(why, FAULT_UNREACHABLE, "its link went down");
    struct control_target target = approach_target(&way->approach);
    bool local = wire_is_physical(wire_parse(way->approach.link));
    return vigil_check(&way->vigil, &target, roster_progress(&fleet->session->roster, way->wire),
                       now, local ? VIGIL_LOCAL_MS : VIGIL_OVERLAY_MS) ||
           error_set(why, FAULT_UNREACHABLE, "it stopped carrying packets");
}

/* Until the peer knows the session, one stream goes ahead alone. */
static size_t streams_deserved(const struct fleet *fleet, const struct way *way)
{
    const struct job *job = fleet->session->job;
    const struct msg_tally *tally = &job->tally;
    uint64_t most = job->request.streams ? job->request.streams : way->approach.streams;
    uint64_t deserved = 1 + tally->bytes / BYTES_A_STREAM + tally->files / FILES_A_STREAM;
    if (!fleet->welcomed)
        return way == fleet->ways;
    return !way->proven ? 1 : deserved < most ? deserved : most;
}

static void top_up(struct fleet *fleet, struct way *way, int64_t now)
{
    struct msg_frame_job greeting = greeting_of(&fleet->session->job->request, fleet->session->id);
    greeting.wire = way->wire;
    greeting.joined = fleet->welcomed;
    while (now >= way->dial_at && way->open + way->dialling < streams_deserved(fleet, way)) {
        struct error error;
        greeting.stream = ++fleet->numbers;
        struct runner *runner =
            runner_start(fleet->session, &way->approach, &greeting, way->meter, &error);
        if (!runner) {
            log_debug("%s", error.text);
            way->dial_at = now + YOUNG_MS;
            return;
        }
        LIST_INSERT_HEAD(&fleet->runners, runner, link);
        way->dialling++;
    }
}

size_t fleet_tend(struct fleet *fleet, int64_t now)
{
    const struct msg_tally *tally = &fleet->session->job->tally;
    if (tally->bytes_done + tally->files_done != fleet->advance)
        fleet->futile = 0;
    fleet->advance = tally->bytes_done + tally->files_done;
    count_streams(fleet);
    reap(fleet, now);
    count_streams(fleet);
    for (size_t i = fleet->count; i--;) {
        struct error why;
        if (!is_alive(fleet, &fleet->ways[i], now, &why))
            lose(fleet, &fleet->ways[i], &why);
    }
    for (size_t i = 0; i < fleet->count; i++) {
        struct way *way = &fleet->ways[i];
        if (way->open && !way->proven) {
            struct approach approach = way->approach;
            way->proven = true;
            fleet->opened(fleet->context, &approach);
        }
    }
    size_t open = 0;
    for (size_t i = 0; i < fleet->count && fleet->standing == STANDING_JOINED; i++) {
        top_up(fleet, &fleet->ways[i], now);
        open += fleet->ways[i].open;
    }
    return open;
}

void fleet_disband(struct fleet *fleet)
{
    while (fleet->count)
        fleet_drop(fleet, 0);
    for (struct runner *runner = LIST_FIRST(&fleet->runners), *next; runner; runner = next) {
        next = LIST_NEXT(runner, link);
        fleet->welcomed = fleet->welcomed || runner->state != RUNNER_DIALLING;
        runner_free(runner);
    }
    LIST_INIT(&fleet->runners);
}
