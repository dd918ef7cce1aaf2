#include "services/discovery/race.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/node/reachability.h"

struct race {
    struct discovery *discovery;
    struct race_plan plan;
    struct arena arena;
    struct control_target targets[LIMIT_CANDIDATES];
    size_t count, started, running;
    bool decided;
    struct race_outcome outcome;
};

struct runner {
    struct race *race;
    const struct control_target *target;
    struct arena arena;
    void *reply;
    bool ok;
    struct error error;
};

static void add_target(struct race *race, const struct msg_link *link,
                       const struct reachability_endpoint *endpoint)
{
    const struct discovery *discovery = race->discovery;
    if (race->count == LIMIT_CANDIDATES ||
        !reachability_possible(&discovery->view, discovery->daemon->config->port, link, endpoint))
        return;
    for (size_t i = 0; i < race->count; i++) {
        const struct control_target *known = &race->targets[i];
        if (known->index == link->index && known->port == endpoint->port &&
            address_equal(&known->address, &endpoint->address))
            return;
    }
    race->targets[race->count++] =
        (struct control_target){arena_text(&race->arena, link->interface), (unsigned)link->index,
                                endpoint->address, endpoint->port, race->outcome.tls_sha256};
}

static void add_hint(struct race *race, const struct race_place *hint)
{
    const struct msg_view *view = &race->discovery->view;
    for (size_t i = 0; i < view->links.count; i++) {
        if (view->links.items[i].index == hint->index)
            add_target(race, &view->links.items[i],
                       &(struct reachability_endpoint){hint->address, hint->port, WIRE_UNKNOWN});
    }
}

static void add_endpoints(struct race *race, const struct msg_peer *peer,
                          enum reachability_evidence evidence)
{
    const struct msg_view *view = &race->discovery->view;
    struct reachability_endpoints endpoints;
    reachability_list(peer, &endpoints);
    for (size_t i = 0; i < endpoints.count; i++) {
        struct reachability_endpoint endpoint;
        if (!reachability_parse(&endpoints.items[i], (uint16_t)peer->port, &endpoint))
            continue;
        for (size_t j = 0; j < view->links.count; j++) {
            const struct msg_link *link = &view->links.items[j];
            if (reachability_evidence(wire_parse(link->kind), &endpoint) == evidence)
                add_target(race, link, &endpoint);
        }
    }
}

static void run(void *context)
{
    struct runner *runner = context;
    const struct race *race = runner->race;
    runner->reply = arena_alloc(&runner->arena, race->plan.reply_schema->size);
    struct control_request request = {.path = race->plan.path,
                                      .job = race->plan.job,
                                      .reply_schema = race->plan.reply_schema,
                                      .reply = runner->reply,
                                      .timeout_ms = RACE_ANSWER_MS,
                                      .quick = !race->plan.patient,
                                      .cancel = workqueue_cancel_fd(race->discovery->workqueue)};
    runner->ok = control_ask(&race->discovery->identity, runner->target, &request, &runner->arena,
                             &runner->error);
}

static void finish(void *context);

static void start_next(struct race *race)
{
    struct runner *runner = memory_zeroed(sizeof *runner);
    runner->race = race;
    runner->target = &race->targets[race->started++];
    race->running++;
    workqueue_run(race->discovery->workqueue, run, finish, runner);
}

static void start_rest(void *context)
{
    struct race *race = context;
    while (race->started < race->count && !race->discovery->stopping)
        start_next(race);
}

static int weight(const struct error *error)
{
    if (error->fault == FAULT_UNREACHABLE)
        return error->cause == CAUSE_TIMED_OUT ? 1 : 2;
    return error->fault ? 3 : 0;
}

static void note_failure(struct race *race, const struct runner *runner)
{
    struct error *kept = &race->outcome.error;
    if (weight(&runner->error) <= weight(kept))
        return;
    *kept = runner->error;
    error_prepend(kept, "%s on %s", address_format(&runner->target->address).text,
                  runner->target->interface);
}

static void race_free(struct race *race)
{
    arena_free(&race->arena);
    free(race);
}

static void finish(void *context)
{
    struct runner *runner = context;
    struct race *race = runner->race;
    race->running--;
    loop_cancel(race->discovery->daemon->loop, start_rest, race);
    if (!race->decided && !runner->ok) {
        note_failure(race, runner);
        start_rest(race);
    }
    if (!race->decided && (runner->ok || !race->running)) {
        race->decided = true;
        race->outcome.target = runner->ok ? runner->target : NULL;
        race->outcome.reply = runner->reply;
        race->plan.done(race->plan.context, &race->outcome);
    }
    if (!race->running)
        race_free(race);
    arena_free(&runner->arena);
    free(runner);
}

bool race_start(struct discovery *discovery, const struct race_plan *plan)
{
    struct race *race = memory_zeroed(sizeof *race);
    race->discovery = discovery;
    race->plan = *plan;
    race->plan.job = arena_text(&race->arena, plan->job);
    race->outcome.tls_sha256 = arena_text(&race->arena, plan->peer->tls_sha256);
    race->outcome.patient = plan->patient;
    race->outcome.began = clock_ns();
    for (size_t i = 0; i < plan->hint_count; i++)
        add_hint(race, &plan->hints[i]);
    for (enum reachability_evidence evidence = REACHABILITY_SUBNET; evidence <= REACHABILITY_GUESS;
         evidence++)
        add_endpoints(race, plan->peer, evidence);
    if (!race->count) {
        race_free(race);
        return false;
    }
    start_next(race);
    loop_after(discovery->daemon->loop, RACE_HEAD_START_MS, start_rest, race);
    return true;
}
