#include "services/router/probe.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/control.h"
#include "lib/os/socket.h"

struct probe {
    void (*changed)(struct target *);
    struct router *router;
    uint64_t id;
    char tls_sha256[LIMIT_FINGERPRINT + 1];
    char job[LIMIT_WORD + 1];
    struct candidate candidate;
    bool patient; /* it goes on after CONTROL_QUICK_CONNECT_MS */
    atomic_bool late;
    struct probe_record result;
};

struct target *targets_find(const struct router *router, const char *tls_sha256)
{
    struct target *target = LIST_FIRST(&router->targets);
    while (target && strcmp(target->tls_sha256, tls_sha256) != 0)
        target = LIST_NEXT(target, link);
    return target;
}

static struct probe_entry *find_entry(const struct probe *probe, struct target **target)
{
    *target = targets_find(probe->router, probe->tls_sha256);
    return *target ? probe_cache_find(&(*target)->cache, &probe->candidate) : NULL;
}

static void note_lateness(void *context)
{
    struct probe *probe = context;
    struct target *target;
    struct probe_entry *entry = find_entry(probe, &target);
    if (entry && entry->probe == probe->id) {
        entry->late = probe->late;
        probe->changed(target);
    }
}

static void post_lateness(void *context, bool late)
{
    struct probe *probe = context;
    probe->late = late;
    loop_post(probe->router->daemon->loop, note_lateness, probe);
}

static bool check_health(const struct msg_health *health, struct error *error)
{
    if (health->version != CONTROL_VERSION)
        return error_set(error, FAULT_FAILED,
                         "it speaks version %" PRIu64 " of the protocol and this node %d; "
                         "upgrade the older one",
                         health->version, CONTROL_VERSION);
    return health->paired ||
           error_set(error, FAULT_UNTRUSTED,
                     "it has not paired with this node; give it the card from `fourwire id` with "
                     "`fourwire peer add`") ||
           error_because(error, CAUSE_PERMISSION);
}

static enum candidate_failure failure_of(const struct error *error)
{
    static const enum candidate_failure by_cause[CAUSES] = {
        [CAUSE_TIMED_OUT] = FAILURE_SILENT,    [CAUSE_UNREACHABLE] = FAILURE_NO_ROUTE,
        [CAUSE_NOT_RUNNING] = FAILURE_REFUSED, [CAUSE_CLOSED] = FAILURE_NO_GATEWAY,
        [CAUSE_UNTRUSTED] = FAILURE_WRONG_KEY, [CAUSE_PERMISSION] = FAILURE_NOT_PAIRED};
    return by_cause[error->cause] ? by_cause[error->cause] : FAILURE_OTHER;
}

static void ask(void *context)
{
    struct probe *probe = context;
    const struct candidate *candidate = &probe->candidate;
    struct control_target target = {candidate->interface, candidate->index,
                                    candidate->endpoint.address, candidate->endpoint.port,
                                    probe->tls_sha256};
    struct msg_health health;
    struct control_request request = {.path = "/v1/health",
                                      .job = probe->job,
                                      .reply_schema = schema_health(),
                                      .reply = &health,
                                      .timeout_ms = PROBE_ANSWER_MS,
                                      .quick = !probe->patient,
                                      .cancel = workqueue_cancel_fd(probe->router->probes),
                                      .late = post_lateness,
                                      .context = probe};
    struct arena arena = {0};
    struct error error;
    struct probe_record *result = &probe->result;
    if (control_ask(&probe->router->identity, &target, &request, &arena, &error) &&
        check_health(&health, &error)) {
        result->state = PROBE_OK;
        result->protection = candidates_agree(candidate, &health);
        if (!candidate->protection.tls && !socket_proves_arrival(target.index, &target.address))
            result->protection.tls = result->unproven = true;
    } else {
        result->state = error.fault == FAULT_UNTRUSTED ? PROBE_UNTRUSTED : PROBE_FAILED;
        result->failure = failure_of(&error);
        result->silent = result->failure == FAILURE_SILENT;
        if (candidate->link == WIRE_MESH && result->failure == FAILURE_NO_ROUTE)
            error_set(&error, FAULT_UNREACHABLE, "the mesh does not reach it");
        text_copy(result->problem, sizeof result->problem, error.text);
    }
    result->rtt_ms = request.rtt_ms;
    arena_free(&arena);
}

/* No call waits longer for a wire to connect, but the probe goes on, for the next call. */
static void on_overdue(void *context)
{
    struct probe *probe = context;
    struct target *target;
    struct probe_entry *entry = find_entry(probe, &target);
    if (!entry || !probe->late)
        return;
    struct probe_record result = {.state = PROBE_FAILED,
                                  .began = probe->result.began,
                                  .ended = clock_ms(),
                                  .silent = true,
                                  .failure = FAILURE_SILENT};
    snprintf(result.problem, sizeof result.problem, "no answer within %.1f s",
             CONTROL_QUICK_CONNECT_MS / 1000.0);
    probe_cache_record(entry, probe->id, &result);
    probe->changed(target);
}

static void finish(void *context)
{
    struct probe *probe = context;
    struct probe_record *result = &probe->result;
    struct target *target;
    struct probe_entry *entry = find_entry(probe, &target);
    loop_cancel(probe->router->daemon->loop, on_overdue, probe);
    probe->router->patient_probes -= probe->patient;
    if (entry) {
        log_job(probe->job);
        log_debug("probed %s at %s on %s: %s", target->peer->name,
                  address_format(&entry->candidate.endpoint.address).text,
                  entry->candidate.interface, result->state == PROBE_OK ? "ok" : result->problem);
        log_job(NULL);
        if (entry->patient_probe == probe->id)
            entry->patient_probe = 0;
        result->ended = clock_ms();
        bool answered = result->state != PROBE_FAILED;
        result->slow = answered && result->rtt_ms > CONTROL_QUICK_CONNECT_MS / 2.0;
        /* A late answer outweighs the silence that later probes met meanwhile. */
        if (answered && result->ended - result->began > CONTROL_QUICK_CONNECT_MS)
            result->began = result->ended;
        probe_cache_record(entry, probe->id, result);
        probe->changed(target);
    }
    free(probe);
}

void probe_start(struct target *target, struct probe_entry *entry, const char *job,
                 void (*changed)(struct target *))
{
    struct router *router = target->router;
    struct probe *probe = memory_zeroed(sizeof *probe);
    probe->router = router;
    probe->changed = changed;
    probe->id = entry->probe = ++router->probe_count;
    probe->result.began = entry->probe_began = clock_ms();
    probe->candidate = entry->candidate;
    text_copy(probe->tls_sha256, sizeof probe->tls_sha256, target->tls_sha256);
    text_copy(probe->job, sizeof probe->job, job);
    entry->late = false;
    probe->patient = !entry->patient_probe && router->patient_probes < ROUTER_PATIENT_PROBES_MAX;
    if (probe->patient) {
        entry->patient_probe = probe->id;
        router->patient_probes++;
        loop_after(router->daemon->loop, CONTROL_QUICK_CONNECT_MS, on_overdue, probe);
    }
    workqueue_run(router->probes, ask, finish, probe);
}
