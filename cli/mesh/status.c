#include <inttypes.h>
#include <string.h>

#include "cli/mesh/ask.h"
#include "cli/table.h"
#include "lib/base/text.h"
#include "proto/jsonform.h"

static bool is_up(const char *state)
{
    return strcmp(state, "up") == 0;
}

static void print_json(struct invocation *self, const struct msg_mesh_status *status)
{
    json_t *json = jsonform_encode(schema_mesh_status(), status, false);
    for (size_t i = 0; i < status->peers.count; i++) {
        const struct msg_mesh_peer *peer = &status->peers.items[i];
        json_t *entry = json_array_get(json_object_get(json, "peers"), i);
        if (!*peer->address)
            json_object_set_new(entry, "address", json_null());
        if (!*peer->via)
            json_object_set_new(entry, "via", json_null());
        if (peer->rtt_ms <= 0)
            json_object_set_new(entry, "rtt_ms", json_null());
        if (peer->tunnel_rtt_ms <= 0)
            json_object_set_new(entry, "tunnel_rtt_ms", json_null());
    }
    command_print_json(self, json);
}

static const char *milliseconds(double ms, struct arena *arena)
{
    return ms > 0 ? arena_format(arena, "%.*f ms", ms < 10 ? 2 : 0, ms) : "-";
}

static const char *describe_path(const struct msg_mesh_peer *peer, struct arena *arena)
{
    if (!*peer->via)
        return "-";
    return strcmp(peer->via, peer->name) == 0 ? "direct" : arena_format(arena, "via %s", peer->via);
}

static const char *describe_tunnel(const struct msg_mesh_peer *peer, struct arena *arena)
{
    if (!is_up(peer->tunnel))
        return arena_format(arena, "%s%s%s", peer->tunnel, *peer->problem ? ": " : "",
                            peer->problem);
    const char *text = arena_format(arena, "to %s", peer->endpoint);
    if (strcmp(peer->via, peer->name) != 0 && peer->tunnel_rtt_ms > 0)
        text = arena_format(arena, "%s, %s", text, milliseconds(peer->tunnel_rtt_ms, arena));
    if (peer->loss >= 0.01)
        text = arena_format(arena, "%s, %.0f%% lost", text, 100 * peer->loss);
    return text;
}

static void print_drops(const struct msg_mesh_status *status, struct arena *arena)
{
    const char *list = NULL;
    for (size_t i = 0; i < status->drops.count; i++) {
        const struct msg_mesh_counter *drop = &status->drops.items[i];
        if (drop->count)
            list = arena_format(arena, "%s%s%" PRIu64 " %s", list ? list : "", list ? ", " : "",
                                drop->count, drop->name);
    }
    if (list)
        printf("\nDropped packets: %s.\n", text_printable(arena, list));
}

static void print_text(const struct msg_mesh_status *status, struct arena *arena)
{
    printf("This node is %s%s%s on %s, UDP port %" PRIu64 ".\n\n", status->address,
           *status->ipv4 ? " and " : "", status->ipv4, status->interface, status->port);
    struct table table = {.arena = arena, .right = 1 << 3};
    table_add(&table, "PEER", "ADDRESS", "STATE", "RTT", "PATH", "TUNNEL");
    for (size_t i = 0; i < status->peers.count; i++) {
        const struct msg_mesh_peer *peer = &status->peers.items[i];
        const char *unknown = peer->foreign ? "(a router)" : "-";
        table_add(&table, peer->name, *peer->address ? peer->address : unknown, peer->state,
                  milliseconds(peer->rtt_ms, arena), describe_path(peer, arena),
                  describe_tunnel(peer, arena));
    }
    if (status->peers.count)
        table_print(&table, stdout);
    else
        puts("It has no peers; pair with `fourwire invite` and `fourwire join`.");
    if (*status->forwarding_problem)
        printf("\nProblem: %s. `fourwire reload` tries again.\n",
               text_printable(arena, status->forwarding_problem));
    print_drops(status, arena);
}

static bool run(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_mesh_status status;
    if (!ask_mesh(self, &caller) || !ipc_mesh_state(&caller, NULL, &status))
        return false;
    if (self->json)
        print_json(self, &status);
    else
        print_text(&status, &self->arena);
    return true;
}

const struct command command_mesh_status = {
    .name = "mesh status",
    .summary = "Show the mesh's peers, their round trips and paths",
    .details = "A peer is up when packets reach it, directly or through others. TUNNEL is this "
               "node's own tunnel to it, which a relayed peer may lack.",
    .run = run,
};
