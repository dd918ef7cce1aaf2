#include "services/discovery/parallel_get.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/node/routed.h"

struct parallel_get {
    struct discovery *discovery;
    struct parallel_get_request plan;
    struct arena arena;
    struct control_target targets[LIMIT_CANDIDATES];
    size_t count, started, running;
    bool decided;
    struct parallel_get_result outcome;
};

struct attempt {
    struct parallel_get *get;
    const struct control_target *target;
    struct arena arena;
    void *reply;
    bool ok;
    struct error error;
};

static void add_target(struct parallel_get *get, const struct msg_link *link,
                       const struct reachability_endpoint *endpoint)
{
    const struct discovery *discovery = get->discovery;
    if (get->count == LIMIT_CANDIDATES ||
        !reachability_possible(&discovery->view, discovery->daemon->config->port, link, endpoint))
        return;
    for (size_t i = 0; i < get->count; i++) {
        const struct control_target *known = &get->targets[i];
        if (known->index == link->index && known->port == endpoint->port &&
            address_equal(&known->address, &endpoint->address))
            return;
    }
    get->targets[get->count++] =
        (struct control_target){arena_text(&get->arena, link->interface), (unsigned)link->index,
                                endpoint->address, endpoint->port, get->outcome.tls_sha256};
}

static void add_hint(struct parallel_get *get, const struct peer_address *hint)
{
    const struct msg_view *view = &get->discovery->view;
    for (size_t i = 0; i < view->links.count; i++) {
        if (view->links.items[i].index == hint->index)
            add_target(get, &view->links.items[i],
                       &(struct reachability_endpoint){
                           .address = hint->address, .port = hint->port, .wire = WIRE_UNKNOWN});
    }
}

static void add_endpoints(struct parallel_get *get, const struct reachability_endpoints *endpoints,
                          enum reachability_evidence evidence)
{
    const struct msg_view *view = &get->discovery->view;
    for (size_t i = 0; i < endpoints->count; i++) {
        for (size_t j = 0; j < view->links.count; j++) {
            const struct msg_link *link = &view->links.items[j];
            if (reachability_evidence(wire_parse(link->kind), &endpoints->items[i]) == evidence)
                add_target(get, link, &endpoints->items[i]);
        }
    }
}

static void run(void *context)
{
    struct attempt *attempt = context;
    const struct parallel_get *get = attempt->get;
    attempt->reply = arena_alloc(&attempt->arena, get->plan.reply_schema->size);
    struct control_request request = {.path = get->plan.path,
                                      .job = get->plan.job,
                                      .reply_schema = get->plan.reply_schema,
                                      .reply = attempt->reply,
                                      .timeout_ms = PARALLEL_GET_ANSWER_MS,
                                      .quick = !get->plan.patient,
                                      .cancel = workqueue_cancel_fd(get->discovery->workqueue)};
    attempt->ok = control_ask(&get->discovery->identity, attempt->target, &request, &attempt->arena,
                              &attempt->error);
}

static void finish(void *context);

static void start_next(struct parallel_get *get)
{
    struct attempt *attempt = memory_zeroed(sizeof *attempt);
    attempt->get = get;
    attempt->target = &get->targets[get->started++];
    get->running++;
    workqueue_run(get->discovery->workqueue, run, finish, attempt);
}

static void start_rest(void *context)
{
    struct parallel_get *get = context;
    while (get->started < get->count && !get->discovery->stopping)
        start_next(get);
}

/* How much a failure tells the user: an answer more than a refusal, and that more than silence. */
static int weight(const struct error *error)
{
    if (error->fault == FAULT_UNREACHABLE)
        return error->cause == CAUSE_TIMED_OUT ? 1 : 2;
    return error->fault ? 3 : 0;
}

static void note_failure(struct parallel_get *get, const struct attempt *attempt)
{
    struct error *kept = &get->outcome.error;
    if (weight(&attempt->error) <= weight(kept))
        return;
    *kept = attempt->error;
    error_prepend(kept, "%s on %s", address_format(&attempt->target->address).text,
                  attempt->target->interface);
}

static void parallel_get_free(struct parallel_get *get)
{
    arena_free(&get->arena);
    free(get);
}

static void finish(void *context)
{
    struct attempt *attempt = context;
    struct parallel_get *get = attempt->get;
    get->running--;
    loop_cancel(get->discovery->daemon->loop, start_rest, get);
    if (!get->decided && !attempt->ok) {
        note_failure(get, attempt);
        start_rest(get);
    }
    if (!get->decided && (attempt->ok || !get->running)) {
        get->decided = true;
        get->outcome.target = attempt->ok ? attempt->target : NULL;
        get->outcome.reply = attempt->reply;
        get->plan.done(get->plan.context, &get->outcome);
    }
    if (!get->running)
        parallel_get_free(get);
    arena_free(&attempt->arena);
    free(attempt);
}

bool parallel_get_start(struct discovery *discovery, const struct parallel_get_request *plan)
{
    struct parallel_get *get = memory_zeroed(sizeof *get);
    get->discovery = discovery;
    get->plan = *plan;
    get->plan.job = arena_text(&get->arena, plan->job);
    get->outcome.tls_sha256 = arena_text(&get->arena, plan->peer->tls_sha256);
    get->outcome.patient = plan->patient;
    get->outcome.began = clock_ns();
    for (size_t i = 0; i < plan->hint_count; i++)
        add_hint(get, &plan->hints[i]);
    struct reachability_endpoints endpoints;
    routed_list(&discovery->view, plan->peer, &endpoints);
    for (enum reachability_evidence evidence = REACHABILITY_SUBNET; evidence <= REACHABILITY_GUESS;
         evidence++)
        add_endpoints(get, &endpoints, evidence);
    if (!get->count) {
        parallel_get_free(get);
        return false;
    }
    start_next(get);
    loop_after(discovery->daemon->loop, PARALLEL_GET_HEAD_START_MS, start_rest, get);
    return true;
}
