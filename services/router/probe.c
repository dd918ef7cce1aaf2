#include "services/router/probe.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/control.h"
#include "services/router/query.h"
#include "services/router/targets.h"

struct probe {
    struct router *router;
    uint64_t id;
    char tls_sha256[LIMIT_FINGERPRINT + 1];
    char job[LIMIT_WORD + 1];
    struct candidate candidate;
    atomic_bool late;
    struct way_result result;
};

static struct way *find_way(const struct probe *probe, struct target **target)
{
    *target = targets_find(probe->router, probe->tls_sha256);
    return *target ? ways_find(&(*target)->ways, &probe->candidate) : NULL;
}

static void note_lateness(void *context)
{
    struct probe *probe = context;
    struct target *target;
    struct way *way = find_way(probe, &target);
    if (way && way->probe == probe->id) {
        way->late = probe->late;
        query_advance(target);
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
                     "`fourwire peer add`");
}

static bool is_unrouted(int cause)
{
    return cause == ENETUNREACH || cause == EHOSTUNREACH;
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
                                      .connect_ms = CONTROL_CONNECT_MS,
                                      .cancel = workqueue_cancel_fd(probe->router->probes),
                                      .late = post_lateness,
                                      .context = probe};
    struct arena arena = {0};
    struct error error;
    struct way_result *result = &probe->result;
    if (control_ask(&probe->router->identity, &target, &request, &arena, &error) &&
        check_health(&health, &error)) {
        result->state = WAY_OK;
        result->protection = candidates_agree(candidate, &health);
    } else {
        result->state = error.fault == FAULT_UNTRUSTED ? WAY_UNTRUSTED : WAY_FAILED;
        result->silent = error.number == ETIMEDOUT || error.number == EHOSTUNREACH;
        if (candidate->link == WIRE_MESH && is_unrouted(error.number)) {
            /* It is as quick to say so next time, so there is no reason to doubt it then. */
            result->silent = false;
            error_set(&error, FAULT_UNREACHABLE, REACHABILITY_NO_MESH);
        }
        text_copy(result->problem, sizeof result->problem, error.text);
    }
    result->rtt_ms = request.rtt_ms;
    arena_free(&arena);
}

static void finish(void *context)
{
    struct probe *probe = context;
    struct target *target;
    struct way *way = find_way(probe, &target);
    if (way) {
        log_job(probe->job);
        log_debug("probed %s at %s on %s: %s", target->peer->name,
                  address_format(&way->candidate.endpoint.address).text, way->candidate.interface,
                  probe->result.state == WAY_OK ? "ok" : probe->result.problem);
        log_job(NULL);
        probe->result.ended = clock_ms();
        ways_record(way, probe->id, &probe->result);
        query_advance(target);
    }
    free(probe);
}

void probe_start(struct target *target, struct way *way, const char *job)
{
    struct probe *probe = memory_zeroed(sizeof *probe);
    probe->router = target->router;
    probe->id = way->probe = ++target->router->probe_count;
    probe->result.began = way->probe_began = clock_ms();
    probe->candidate = way->candidate;
    text_copy(probe->tls_sha256, sizeof probe->tls_sha256, target->tls_sha256);
    text_copy(probe->job, sizeof probe->job, job);
    way->late = false;
    workqueue_run(target->router->probes, ask, finish, probe);
}
