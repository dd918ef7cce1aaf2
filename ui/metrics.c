#include "ui/metrics.h"

#include <string.h>

#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "proto/candidate.h"

struct page {
    struct buffer *out;
    struct arena arena;
    const char *family;
};

static void add(struct page *page, const char *text)
{
    buffer_add(page->out, text, strlen(text));
}

static void family(struct page *page, const char *name, const char *type, const char *help)
{
    page->family = name;
    add(page, arena_format(&page->arena, "# HELP fourwire_%s %s\n# TYPE fourwire_%s %s\n", name,
                           help, name, type));
}

static void add_label_value(struct page *page, const char *bytes)
{
    for (const char *c = text_printable(&page->arena, bytes); *c; c++) {
        if (*c == '"' || *c == '\\')
            add(page, "\\");
        buffer_add(page->out, c, 1);
    }
}

/* The labels are names and values in turn. */
#define sample(page, value, ...) \
    add_sample(page, (double)(value), (const char *const[]){__VA_ARGS__, NULL})

static void add_sample(struct page *page, double value, const char *const *labels)
{
    add(page, arena_format(&page->arena, "fourwire_%s", page->family));
    for (size_t i = 0; labels[i]; i += 2) {
        add(page, arena_format(&page->arena, "%c%s=\"", i ? ',' : '{', labels[i]));
        add_label_value(page, labels[i + 1]);
        add(page, "\"");
    }
    add(page, arena_format(&page->arena, "} %.16g\n", value));
}

static void add_services(struct page *page, const struct msg_stack *stack)
{
    const struct msg_member *members = stack->services.items;
    family(page, "service_up", "gauge", "1 if the service answers.");
    for (size_t i = 0; i < stack->services.count; i++)
        sample(page, stack_is_ready(&members[i]), "service", members[i].name);
    family(page, "service_restarts_total", "counter", "Restarts by the supervisor.");
    for (size_t i = 0; i < stack->services.count; i++)
        sample(page, members[i].restarts, "service", members[i].name);
}

static void add_links(struct page *page, const struct msg_view *view)
{
    family(page, "link_up", "gauge", "1 if the interface is up and has a carrier.");
    for (size_t i = 0; i < view->links.count; i++) {
        const struct msg_link *link = &view->links.items[i];
        sample(page, link->up, "interface", link->interface, "link", link->kind);
    }
}

static void add_routes(struct page *page, const struct msg_routes *routes)
{
    const struct msg_route *items = routes->routes.items;
    family(page, "peer_reachable", "gauge", "1 if the router's last probe found a route.");
    for (size_t i = 0; i < routes->routes.count; i++)
        sample(page, !items[i].fault, "peer", items[i].peer);
    family(page, "route_rtt_seconds", "gauge", "The round trip of the chosen route.");
    for (size_t i = 0; i < routes->routes.count; i++) {
        for (size_t j = 0; j < items[i].candidates.count; j++) {
            const struct msg_candidate *candidate = &items[i].candidates.items[j];
            if (!candidate_works(candidate))
                continue;
            sample(page, candidate->rtt_ms / 1000, "peer", items[i].peer, "kind", candidate->kind,
                   "interface", candidate->interface);
            break;
        }
    }
}

static void add_wires(struct page *page, const struct msg_jobs *jobs)
{
    family(page, "wire_bytes_total", "counter", "Bytes of frames moved with a peer on a wire.");
    for (size_t i = 0; i < jobs->wires.count; i++) {
        const struct msg_wire_total *wire = &jobs->wires.items[i];
        sample(page, wire->sent, "peer", wire->peer, "interface", wire->interface, "link",
               wire->link, "direction", "out");
        sample(page, wire->received, "peer", wire->peer, "interface", wire->interface, "link",
               wire->link, "direction", "in");
    }
}

static void add_jobs(struct page *page, const struct msg_jobs *jobs)
{
    size_t running[2] = {0};
    for (size_t i = 0; i < jobs->jobs.count; i++)
        running[strcmp(jobs->jobs.items[i].direction, "out") == 0] += !jobs->jobs.items[i].ended;
    family(page, "jobs_running", "gauge", "Jobs under way.");
    sample(page, running[0], "direction", "in");
    sample(page, running[1], "direction", "out");
    family(page, "jobs_total", "counter", "Jobs that have ended.");
    sample(page, jobs->done, "outcome", "done");
    sample(page, jobs->failed, "outcome", "failed");
}

static void add_schedules(struct page *page, const struct msg_schedules *view)
{
    const struct msg_schedule *items = view->schedules.items;
    family(page, "job_last_success_timestamp_seconds", "gauge",
           "When a [job] last ended well; 0 for never.");
    for (size_t i = 0; i < view->schedules.count; i++)
        sample(page, items[i].record.last_success, "name", items[i].name);
    family(page, "job_last_failure_timestamp_seconds", "gauge",
           "When a [job] last failed; 0 for never.");
    for (size_t i = 0; i < view->schedules.count; i++)
        sample(page, items[i].record.last_failure, "name", items[i].name);
    family(page, "job_failures", "gauge",
           "Runs of a [job] that have failed since its last success.");
    for (size_t i = 0; i < view->schedules.count; i++)
        sample(page, items[i].record.failures, "name", items[i].name);
}

static void add_mesh_paths(struct page *page, const struct msg_mesh_status *mesh)
{
    const struct msg_mesh_peer *peers = mesh->peers.items;
    family(page, "mesh_peer_up", "gauge", "1 if the mesh reaches the peer, by any path.");
    for (size_t i = 0; i < mesh->peers.count; i++)
        sample(page, strcmp(peers[i].state, "up") == 0, "peer", peers[i].name);
    family(page, "mesh_rtt_seconds", "gauge", "The round trip of the chosen path.");
    for (size_t i = 0; i < mesh->peers.count; i++) {
        if (peers[i].rtt_ms > 0)
            sample(page, peers[i].rtt_ms / 1000, "peer", peers[i].name, "via", peers[i].via);
    }
    family(page, "mesh_tunnel_up", "gauge", "1 if this node's own tunnel to the peer is up.");
    for (size_t i = 0; i < mesh->peers.count; i++)
        sample(page, strcmp(peers[i].tunnel, "up") == 0, "peer", peers[i].name);
    family(page, "mesh_tunnel_loss_ratio", "gauge", "The share of packets that the tunnel loses.");
    for (size_t i = 0; i < mesh->peers.count; i++)
        sample(page, peers[i].loss, "peer", peers[i].name);
}

static void add_mesh_tunnels(struct page *page, const struct msg_mesh_status *mesh)
{
    const struct msg_mesh_peer *peers = mesh->peers.items;
    family(page, "mesh_bytes_total", "counter", "Bytes that crossed a tunnel.");
    for (size_t i = 0; i < mesh->peers.count; i++) {
        sample(page, peers[i].bytes_out, "peer", peers[i].name, "direction", "out");
        sample(page, peers[i].bytes_in, "peer", peers[i].name, "direction", "in");
    }
    family(page, "mesh_packets_total", "counter", "Packets that crossed a tunnel.");
    for (size_t i = 0; i < mesh->peers.count; i++) {
        sample(page, peers[i].packets_out, "peer", peers[i].name, "direction", "out");
        sample(page, peers[i].packets_in, "peer", peers[i].name, "direction", "in");
    }
    family(page, "mesh_sessions_total", "counter", "How often a tunnel has been set up.");
    for (size_t i = 0; i < mesh->peers.count; i++)
        sample(page, peers[i].sessions, "peer", peers[i].name);
    family(page, "mesh_rekeys_total", "counter", "How often a tunnel's keys were replaced.");
    for (size_t i = 0; i < mesh->peers.count; i++) {
        sample(page, peers[i].child_rekeys, "peer", peers[i].name, "sa", "child");
        sample(page, peers[i].ike_rekeys, "peer", peers[i].name, "sa", "ike");
    }
}

static void add_mesh(struct page *page, const struct snapshot *snapshot)
{
    const struct msg_mesh_status *mesh = &snapshot->mesh;
    const struct msg_mesh_routes *routes = &snapshot->mesh_routes;
    add_mesh_paths(page, mesh);
    add_mesh_tunnels(page, mesh);
    family(page, "mesh_dropped_packets_total", "counter", "Packets that the mesh dropped.");
    for (size_t i = 0; i < mesh->drops.count; i++)
        sample(page, mesh->drops.items[i].count, "cause", mesh->drops.items[i].name);
    size_t counts[2] = {0};
    for (size_t i = 0; i < routes->routes.count; i++)
        counts[routes->routes.items[i].selected]++;
    family(page, "mesh_routes", "gauge", "Routes that the mesh knows.");
    sample(page, counts[true], "state", "selected");
    sample(page, counts[false], "state", "spare");
    family(page, "mesh_policy_up", "gauge", "1 unless the policy's traffic is being dropped.");
    for (size_t i = 0; i < routes->policies.count; i++)
        sample(page, !*routes->policies.items[i].problem, "policy", routes->policies.items[i].name);
}

void metrics_format(const struct snapshot *snapshot, struct buffer *out)
{
    struct page page = {.out = out};
    family(&page, "build_info", "gauge", "The release.");
    sample(&page, 1, "version", FOURWIRE_VERSION);
    add_services(&page, &snapshot->stack);
    add_links(&page, &snapshot->view);
    add_routes(&page, &snapshot->routes);
    add_wires(&page, &snapshot->jobs);
    add_jobs(&page, &snapshot->jobs);
    add_schedules(&page, &snapshot->schedules);
    if (snapshot->mesh.port)
        add_mesh(&page, snapshot);
    arena_free(&page.arena);
}
