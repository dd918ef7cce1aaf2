/* `route`. */

#include <string.h>

#include "cli/location.h"
#include "cli/mesh_way.h"
#include "cli/table.h"
#include "cli/units.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/net/control.h"
#include "proto/candidate.h"
#include "proto/jsonform.h"
#include "proto/wire.h"

/* How the mesh reaches the peer, if the route is through it; else NULL. */
static const struct msg_mesh_peer *ask_mesh(const struct ipc_caller *caller,
                                            const struct msg_route *route)
{
    const struct msg_candidate *winner = candidate_chosen(route);
    struct msg_mesh_status status;
    if (!winner || wire_parse(winner->link) != WIRE_MESH || !ipc_mesh_state(caller, NULL, &status))
        return NULL;
    for (size_t i = 0; i < status.peers.count; i++) {
        if (strcmp(status.peers.items[i].name, route->peer) == 0 && *status.peers.items[i].way)
            return &status.peers.items[i];
    }
    return NULL;
}

static json_t *route_json(const struct msg_route *route, const struct msg_mesh_peer *overlay)
{
    static const char *const chosen[] = {"kind", "link", "interface", "address",
                                         "port", "tls",  "streams",   "rtt_ms"};
    const struct msg_candidate *winner = candidate_chosen(route);
    json_t *json = json_object();
    json_t *fields = winner ? jsonform_encode(schema_candidate(), winner, false) : NULL;
    for (size_t i = 0; i < COUNT_OF(chosen); i++)
        json_object_set(json, chosen[i], fields ? json_object_get(fields, chosen[i]) : json_null());
    json_decref(fields);
    json_object_update_new(json, jsonform_encode(schema_route(), route, false));
    json_object_set_new(json, "mesh",
                        overlay ? json_pack("{ssssssss}", "way", overlay->way, "via", overlay->via,
                                            "direct_problem", overlay->direct_problem,
                                            "direct_advice", overlay->direct_advice)
                                : json_null());
    json_object_del(json, "fault");
    json_object_del(json, "may_answer");
    return json;
}

static void print_candidates(const struct msg_route *route, struct arena *arena)
{
    const struct msg_candidate *winner = candidate_chosen(route);
    struct table table = {.arena = arena, .right = 1U << 5};
    table_add(&table, " ", "KIND", "LINK", "INTERFACE", "ADDRESS", "RTT", "RESULT");
    for (size_t i = 0; i < route->candidates.count; i++) {
        const struct msg_candidate *candidate = &route->candidates.items[i];
        const char *result = *candidate->problem ? candidate->problem : candidate->state;
        if (candidate_works(candidate))
            result = candidate == winner ? "chosen" : "works";
        table_add(&table, candidate == winner ? "*" : " ", candidate->kind, candidate->link,
                  candidate->interface, candidate->address,
                  candidate_works(candidate) ? arena_format(arena, "%.2f ms", candidate->rtt_ms)
                                             : "-",
                  result);
    }
    putchar('\n');
    table_print(&table, stdout);
}

static void print_route(const struct msg_route *route, const struct msg_mesh_peer *overlay,
                        struct arena *arena)
{
    const struct msg_candidate *winner = candidate_chosen(route);
    if (winner)
        printf("Route to %s: %s on %s, %s, up to %s\n", route->peer, winner->link,
               text_printable(arena, winner->interface), winner->tls ? "TLS" : "plain",
               units_count(arena, winner->streams, "stream"));
    else
        printf("No route to %s\n", route->peer);
    printf("Why: %s\n", text_printable(arena, route->reason));
    if (overlay)
        printf("The mesh reaches it %s.%s%s\n",
               text_printable(arena, mesh_way_describe(overlay, arena)),
               *overlay->direct_advice ? " " : "", text_printable(arena, overlay->direct_advice));
    if (route->candidates.count)
        print_candidates(route, arena);
    if (!winner)
        printf("\n`fourwire doctor %s` looks for the cause.\n", route->peer);
}

static bool run_route(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_route_query query = {.fresh = true, .all = true};
    struct msg_route route;
    if (!command_caller(self, &caller) ||
        !location_peer(self, self->arguments.items[0], &query.peer))
        return false;
    caller.timeout_ms = CONTROL_ROUTE_CALL_MS;
    if (!ipc_router_route(&caller, &query, &route))
        return false;
    query.patient = route.may_answer;
    if (query.patient && !self->json)
        command_warn("no answer from %s yet; trying for %d s", route.peer,
                     CONTROL_PATIENCE_MS / 1000);
    if (query.patient && !ipc_router_route(&caller, &query, &route))
        return false;
    const struct msg_mesh_peer *overlay = ask_mesh(&caller, &route);
    if (self->json)
        command_print_json(self, route_json(&route, overlay));
    else
        print_route(&route, overlay, &self->arena);
    return !route.fault || command_exit(self, (enum fault)route.fault);
}

static void explain_route(struct invocation *self, json_t *failure)
{
    struct msg_route none = {.peer = self->arguments.count ? self->arguments.items[0] : "",
                             .reason = self->error.text};
    json_object_update_new(failure, route_json(&none, NULL));
}

const struct command command_route = {
    .name = "route",
    .arguments = "PEER",
    .summary = "Probe every wire to a peer, and say which is used and why",
    .details =
        "The candidates are listed best first, and the first that answers is the route. The "
        "exit code is 3 if none answers, and 4 if one does but either end does not trust the "
        "other.",
    .least = 1,
    .most = 1,
    .offer = OFFER_PEERS,
    .run = run_route,
    .explain = explain_route,
};
