#include "services/transfer/dialler/pilot.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/os/process.h"
#include "lib/text.h"
#include "services/transfer/dialler/choice.h"
#include "services/transfer/dialler/fleet.h"
#include "services/transfer/dialler/scout.h"
#include "services/transfer/receipt.h"
#include "services/transfer/wire/greeting.h"

#define TICK_MS 50
#define LOOK_MS 1000 /* for a better wire */
#define SEEK_MS 200  /* for any wire */
/* A job that has not begun waits only this long, for a service that is restarting. */
#define GRACE_MS 3000
#define FAREWELL_MS 500
#define RESTARTS_MAX 25 /* in a row that get no further */

struct pilot {
    struct job *job;
    struct session *session;
    struct fleet fleet;
    struct choice choice;
    struct scout *scout;
    int64_t ask_at; /* clock_ms; 0 for not at all */
    uint64_t views; /* the site's, when last seen */
    bool begun;     /* a stream has opened, so --retry applies */
    bool asked;
    char avoid[LIMIT_ADDRESS + LIMIT_INTERFACE + 2];
    int64_t waiting_since; /* 0 while a stream is open */
    struct error trouble;  /* the last reason for having no wire */
    bool hopeless;         /* waiting will not mend that */
    struct approach last;  /* the last that worked */
};

static void tell(struct pilot *pilot, const char *kind, const char *text)
{
    log_info("%s", text);
    news_tell(pilot->job, &(struct msg_job_note){.kind = kind, .reason = text});
}

static void on_opened(void *context, const struct approach *approach)
{
    struct pilot *pilot = context;
    struct fleet *fleet = &pilot->fleet;
    for (size_t i = fleet->count; i--;) {
        if (choice_replaces(approach, &fleet->ways[i].approach, pilot->job->request.bond))
            fleet_drop(fleet, i);
    }
    char text[160];
    snprintf(text, sizeof text, "using %s (%s, %s)", approach->link, approach->interface,
             approach->tls ? "TLS" : "plain");
    if (*pilot->last.interface)
        tell(pilot, "route", text);
    else
        log_info("%s", text);
    pilot->last = *approach;
    pilot->begun = true;
}

static void on_lost(void *context, const struct approach *approach, const struct error *why)
{
    struct pilot *pilot = context;
    pilot->trouble = *why;
    const char *peer = pilot->job->request.peer;
    if (why->fault == FAULT_UNTRUSTED)
        error_wrap(&pilot->trouble, "%s and this node are not paired both ways; at %s's address",
                   peer, peer);
    else
        error_wrap(&pilot->trouble, "lost %s (%s)", approach->link, approach->interface);
    if (!pilot->waiting_since || why->fault == FAULT_UNREACHABLE)
        tell(pilot, "route", pilot->trouble.text);
    /* A service that is restarting at the other end is not the wire's fault. */
    bool dead = why->fault == FAULT_UNREACHABLE;
    if (dead) {
        choice_lost(&pilot->choice, approach->interface);
        snprintf(pilot->avoid, sizeof pilot->avoid, "%s%%%s", approach->address,
                 approach->interface);
    }
    pilot->hopeless = why->fault == FAULT_UNTRUSTED;
    if (pilot->scout)
        scout_release(pilot->scout);
    pilot->scout = NULL;
    pilot->ask_at = clock_ms() + (dead ? 0 : SEEK_MS);
}

static void ask(struct pilot *pilot, int64_t now)
{
    const struct msg_job_request *request = &pilot->job->request;
    const char *avoid = pilot->avoid;
    bool all = request->bond || *request->interface;
    struct msg_route_query query = {.peer = request->peer,
                                    .all = all,
                                    .fresh = pilot->asked && !all,
                                    .avoid = {&avoid, *avoid != '\0'}};
    pilot->scout = scout_send(pilot->job, &query, &pilot->trouble);
    pilot->asked = true;
    pilot->ask_at = pilot->scout ? 0 : now + LOOK_MS;
    *pilot->avoid = '\0';
}

static void take_route(struct pilot *pilot, const struct msg_route *route, int64_t now)
{
    const struct msg_job_request *request = &pilot->job->request;
    struct fleet *fleet = &pilot->fleet;
    struct approach in_use[LIMIT_WIRES], picked[LIMIT_WIRES];
    for (size_t i = fleet->count; i--;) {
        if (choice_forbids(route, &fleet->ways[i].approach))
            fleet_drop(fleet, i);
    }
    for (size_t i = 0; i < fleet->count; i++)
        in_use[i] = fleet->ways[i].approach;
    size_t count = choice_pick(&pilot->choice, route, request->bond, request->interface, in_use,
                               fleet->count, now, picked);
    for (size_t i = 0; i < count; i++)
        fleet_add(fleet, &picked[i], now);
    if (!fleet->count) {
        approach_explain(route, &pilot->trouble);
        pilot->hopeless = !pilot->begun && !pilot->scout->query.avoid.count;
    }
}

static bool is_on_best(const struct pilot *pilot, const struct msg_route *route)
{
    const struct fleet *fleet = &pilot->fleet;
    return !pilot->job->request.bond && fleet->count == 1 && route->candidates.count &&
           strcmp(route->candidates.items[0].link, fleet->ways[0].approach.link) == 0 &&
           strcmp(route->candidates.items[0].kind, fleet->ways[0].approach.kind) == 0;
}

static void hear_scout(struct pilot *pilot, int64_t now)
{
    struct scout *scout = pilot->scout;
    if (scout->answered) {
        take_route(pilot, &scout->route, now);
    } else if (!pilot->fleet.count) {
        pilot->trouble = scout->error;
        pilot->hopeless = scout->error.fault == FAULT_USAGE;
    }
    /* On the best wire there is, only a change of links can bring a better one. */
    if (!pilot->ask_at && !(scout->answered && is_on_best(pilot, &scout->route)))
        pilot->ask_at = now + (pilot->fleet.count ? LOOK_MS : SEEK_MS);
    scout_release(scout);
    pilot->scout = NULL;
}

static void navigate(struct pilot *pilot, int64_t now)
{
    uint64_t views = pilot->job->site->views;
    if (views != pilot->views) {
        choice_doubt(&pilot->choice);
        pilot->views = views;
        pilot->ask_at = now;
    }
    if (pilot->scout && pilot->scout->back)
        hear_scout(pilot, now);
    size_t open = fleet_tend(&pilot->fleet, now);
    if (!pilot->scout && pilot->ask_at && now >= pilot->ask_at && !pilot->hopeless)
        ask(pilot, now);
    if (open || !pilot->waiting_since)
        pilot->waiting_since = open ? 0 : now;
    if (pilot->begun)
        job_set_waiting(pilot->job, open ? NULL : pilot->trouble.text);
}

/* Time is up only between tries, so that even a job with no time to wait gets one. */
static bool is_out_of_time(struct pilot *pilot, int64_t now, struct error *error)
{
    int64_t allowed = pilot->begun ? job_retry_ms(pilot->job) : GRACE_MS;
    int64_t waited = pilot->waiting_since ? now - pilot->waiting_since : -1;
    bool trying = (pilot->scout || pilot->fleet.count) && waited < allowed + STREAM_SILENCE_MS;
    if (pilot->fleet.count && !pilot->waiting_since)
        pilot->hopeless = false;
    if (!pilot->hopeless && (waited < allowed || trying))
        return false;
    *error = pilot->trouble;
    if (error->fault == FAULT_DOWN || !error->fault)
        error->fault = FAULT_UNREACHABLE;
    if (pilot->begun && !pilot->hopeless)
        error_wrap(error, "gave up after %s with no wire (see --retry); run it again to resume",
                   text_duration((double)waited / 1000).text);
    return true;
}

/* Runs one session. STANDING_JOINED means that it failed at this end, and the peer may not know. */
static enum standing fly(struct pilot *pilot, struct error *error)
{
    int64_t started = clock_ms();
    for (;;) {
        int64_t now = clock_ms();
        if (session_poll(pilot->session, error))
            return error->fault ? STANDING_JOINED : STANDING_FINISHED;
        if (job_is_stopped(pilot->job, error))
            return STANDING_JOINED;
        navigate(pilot, now);
        if (pilot->fleet.standing != STANDING_JOINED) {
            *error = pilot->fleet.refusal;
            return pilot->fleet.standing;
        }
        if (is_out_of_time(pilot, now, error))
            return STANDING_REFUSED;
        /* Quick at first, while the size of the job is coming to light. */
        int64_t tick = (now - started) / 2 + 2;
        job_sleep(pilot->job, tick < TICK_MS ? (int)tick : TICK_MS);
    }
}

/* Without this the peer would wait for the job to come back. */
static void say_farewell(struct pilot *pilot, struct msg_frame_job greeting, const char *reason)
{
    struct error ignored;
    struct msg_frame_welcome welcome;
    greeting.stop = true;
    greeting.reason = reason;
    struct stream *stream =
        approach_dial(pilot->job->site, &pilot->last, greeting.id, -1, FAREWELL_MS, &ignored);
    if (stream) {
        approach_greet(stream, &greeting, 4 * FAREWELL_MS, &welcome, &ignored);
        stream_free(stream);
    }
}

/* Returns STANDING_FINISHED, STANDING_UNKNOWN if the peer has lost the session, or else fails. */
static enum standing attempt(struct pilot *pilot, struct error *error)
{
    uint64_t id;
    process_random(&id, sizeof id);
    id >>= 1;
    pilot->session = session_open(pilot->job, id, error);
    if (!pilot->session)
        return STANDING_REFUSED;
    pilot->fleet = (struct fleet){
        .session = pilot->session, .opened = on_opened, .lost = on_lost, .context = pilot};
    pilot->ask_at = clock_ms();
    enum standing standing = fly(pilot, error);
    fleet_disband(&pilot->fleet);
    /* Only a sender may take the peer's word that all is done, and only once it has said so too. */
    if (standing == STANDING_FINISHED && session_poll(pilot->session, error))
        standing = error->fault ? STANDING_REFUSED : STANDING_FINISHED;
    else if (standing == STANDING_FINISHED && !session_is_finishing(pilot->session))
        standing = STANDING_UNKNOWN;
    session_free(pilot->session);
    if (standing == STANDING_JOINED && pilot->fleet.welcomed && *pilot->last.interface &&
        error->fault != FAULT_DOWN)
        say_farewell(pilot, greeting_of(&pilot->job->request, id), error->text);
    return standing;
}

static bool carry_out(struct pilot *pilot, struct error *error)
{
    struct job *job = pilot->job;
    uint64_t furthest = 0;
    for (unsigned restarts = 0;; restarts++) {
        enum standing standing = attempt(pilot, error);
        if (standing != STANDING_UNKNOWN)
            return standing == STANDING_FINISHED;
        if (job->pipe_used || job->action == ACTION_LS)
            return error_set(error, FAULT_FAILED,
                             "transfer at %s restarted, and a pipe or a listing cannot start over",
                             job->request.peer);
        if (job->tally.bytes_done + job->tally.files_done > furthest) {
            furthest = job->tally.bytes_done + job->tally.files_done;
            restarts = 0;
        }
        if (restarts == RESTARTS_MAX)
            return error_set(error, FAULT_FAILED,
                             "transfer at %s keeps losing the job; see `fourwire logs` there",
                             job->request.peer);
        tell(pilot, "restart",
             "the peer lost track of the job, so it resumes from what is on disk");
        receipt_reset(job->receipt);
        clock_sleep_ms(restarts ? SEEK_MS : 0);
    }
}

void pilot_run(void *argument)
{
    struct job *job = argument;
    struct pilot pilot = {.job = job, .begun = job->request.again, .views = job->site->views};
    struct error error;
    log_job(job->request.id);
    log_info("%s, with %s", job->request.action, job->request.peer);
    bool wants_receipt = *job->request.receipt && !job->request.dry_run;
    job->receipt = wants_receipt ? receipt_open(job, &error) : NULL;
    bool ok = (!wants_receipt || job->receipt) && carry_out(&pilot, &error) &&
              receipt_write(job->receipt, &error);
    receipt_free(job->receipt);
    if (job->pipe >= 0)
        close(job->pipe);
    if (pilot.scout)
        scout_release(pilot.scout);
    job_end(job, ok ? NULL : &error);
    job_release(job);
}
