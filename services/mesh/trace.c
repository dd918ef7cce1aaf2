/* A steered probe has two hop limits. The outer one grows first, around a probe that expires as
 * soon as it is unwrapped; once the exit has answered, the inner one takes over. */
#include "services/mesh/trace.h"

#include <string.h>

#include "lib/base/clock.h"
#include "services/mesh/course.h"
#include "services/mesh/forward/srh.h"
#include "services/mesh/probe.h"
#include "services/mesh/report.h"
#include "services/mesh/routing.h"

#define HOPS_MAX 128
#define TRIES 2
#define SILENT_HOPS_MAX 3
#define PATIENCE_MS 1000 /* on top of twice the last round trip */
#define DURATION_MS 30000
#define FAR_HOP_LIMIT 64

/* Lives in the call's arena. */
struct trace {
    struct mesh *mesh;
    struct call *call;
    struct arena *arena;
    struct course course;
    struct msg_trace reply;
    struct probe_request request;
    bool wrapped;     /* the outer hop limit is the one that grows */
    bool last_chance; /* the probe is meant to go all the way */
    unsigned tries, silent_hops;
    int64_t deadline;
    double last_rtt_ms;
    const char *last_name;
};

static const char *name_hop(const struct trace *trace, const struct probe_result *result)
{
    struct address who = result->from;
    if (who.family == AF_INET && result->answer.node)
        who = bits_address((struct bits){result->answer.node, OVERLAY_HOST}, true);
    struct forward_route own = {.to = address_as_subnet(&who), .from.address.family = who.family};
    struct address owner = routing_find(trace->mesh, &own).owner;
    if (owner.family)
        who = overlay_address(&owner, OVERLAY_HOST);
    const char *name = report_name(trace->mesh, &who, trace->arena);
    if (strcmp(name, address_format(&who).text) != 0)
        return arena_text(trace->arena, name);
    /* A kernel answers from any of its addresses, but these two places tell who it is. */
    if (!trace->reply.hops.count && trace->course.first_hop)
        return trace->course.first_hop;
    bool at_exit = trace->wrapped && !result->answer.wrapped && !trace->silent_hops;
    return at_exit ? trace->course.exit : name;
}

static void finish(struct trace *trace, const char *problem)
{
    trace->reply.reached = !problem;
    trace->reply.problem = problem;
    call_reply(trace->call, &trace->reply);
}

static void give_up(struct trace *trace)
{
    const struct probe_request *request = &trace->request;
    bool returns =
        forward_table_port(trace->mesh->table, &request->to, &request->from) == FORWARD_HOST;
    finish(trace, arena_format(trace->arena, "nothing answers beyond %s%s", trace->last_name,
                               returns ? "" : "; the mesh has no route back to that source"));
}

static void on_result(void *context, const struct probe_result *result);

static void send_probe(struct trace *trace)
{
    int64_t left = trace->deadline - clock_ms(),
            wait = PATIENCE_MS + 2 * (int64_t)trace->last_rtt_ms;
    trace->request.timeout_ms = wait < left ? wait : left;
    trace->tries++;
    if (left <= 0 || trace->reply.hops.count == HOPS_MAX)
        finish(trace, "the path is too long or too slow to trace to its end");
    else if (!probe_send(trace->mesh->probe, &trace->request, on_result, trace))
        call_fail(trace->call, &(struct error){.fault = FAULT_FAILED,
                                               .text = "too many traces are running; try again"});
}

static void go_further(struct trace *trace)
{
    if (trace->wrapped)
        trace->request.outer_hop_limit++;
    else
        trace->request.hop_limit++;
    trace->tries = 0;
    send_probe(trace);
}

static void on_silence(struct trace *trace)
{
    if (trace->tries < TRIES) {
        send_probe(trace);
        return;
    }
    if (trace->last_chance) {
        give_up(trace);
        return;
    }
    trace->reply.hops.items[trace->reply.hops.count++] = (struct msg_trace_hop){.answer = "silent"};
    if (++trace->silent_hops == SILENT_HOPS_MAX) {
        trace->last_chance = true;
        trace->wrapped = false;
        trace->request.outer_hop_limit = SRH_HOP_LIMIT;
        trace->request.hop_limit = FAR_HOP_LIMIT;
    }
    go_further(trace);
}

static void on_answer(struct trace *trace, const struct probe_result *result)
{
    enum icmp_kind kind = result->answer.kind;
    const char *name = name_hop(trace, result);
    struct msg_trace_hop *hop = &trace->reply.hops.items[trace->reply.hops.count++];
    *hop = (struct msg_trace_hop){name, report_address(&result->from, trace->arena), result->rtt_ms,
                                  "passed"};
    if (kind == ICMP_KIND_REPLY) {
        hop->answer = "reached";
        finish(trace, NULL);
    } else if (kind == ICMP_KIND_NO_ROUTE) {
        hop->answer = "no_route";
        finish(trace, arena_format(trace->arena, "%s has no route to %s", name,
                                   result->answer.wrapped ? "the next segment" : trace->reply.to));
    } else if (kind != ICMP_KIND_EXPIRED) {
        hop->answer = "refused";
        finish(trace, arena_format(trace->arena, "%s refuses it: %s", name,
                                   kind == ICMP_KIND_PROHIBITED
                                       ? "it is no relay or no exit, or has a firewall"
                                       : "the address is no SID of the kind that it is used as"));
    } else if (trace->last_chance) {
        finish(trace, "the path goes round in a loop");
    } else {
        if (!result->answer.wrapped) {
            trace->wrapped = false;
            trace->request.outer_hop_limit = SRH_HOP_LIMIT;
        }
        trace->silent_hops = 0;
        trace->last_rtt_ms = result->rtt_ms;
        trace->last_name = name;
        go_further(trace);
    }
}

static void on_result(void *context, const struct probe_result *result)
{
    struct trace *trace = context;
    if (result->outcome == PROBE_ANSWERED)
        on_answer(trace, result);
    else if (result->outcome == PROBE_SILENCE)
        on_silence(trace);
    else
        call_fail(trace->call,
                  &(struct error){.fault = FAULT_DOWN, .text = "the mesh is stopping"});
}

void trace_start(struct mesh *mesh, struct call *call)
{
    struct arena *arena = call_arena(call);
    struct trace *trace = arena_alloc(arena, sizeof *trace);
    *trace = (struct trace){.mesh = mesh,
                            .call = call,
                            .arena = arena,
                            .deadline = clock_ms() + DURATION_MS,
                            .last_name = "this node"};
    struct course *course = &trace->course;
    struct error error;
    if (!course_plot(course, mesh, call_request(call), arena, &error)) {
        call_fail(call, &error);
        return;
    }
    trace->reply = (struct msg_trace){
        .to = report_address(&course->to, arena),
        .from = report_address(&course->from, arena),
        .policy = course->policy_name,
        .route = course->route,
        .why = course->why,
        .hops.items = arena_alloc(arena, HOPS_MAX * sizeof(struct msg_trace_hop))};
    trace->wrapped = course->policy_name != NULL;
    trace->request = (struct probe_request){course->from, course->to, .hop_limit = 1,
                                            .policy = trace->wrapped ? &course->policy : NULL,
                                            .outer_hop_limit = 1};
    if (course->is_own || course->obstacle)
        finish(trace, course->obstacle);
    else
        send_probe(trace);
}
