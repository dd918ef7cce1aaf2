/* `mesh status`, `mesh routes`, `mesh trace` and `mesh key`. */
#include "cli/mesh.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/pem.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/table.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/daemon/stack.h"
#include "lib/node/identity.h"
#include "lib/os/process.h"
#include "lib/os/routes.h"
#include "lib/os/spawn.h"
#include "proto/jsonform.h"

#define TRACE_TIMEOUT_MS 40000 /* the service stops after 30 s */

static bool explain_absence(struct invocation *self, bool enabled)
{
    if (!enabled)
        return error_set(&self->error, FAULT_USAGE,
                         "the mesh is off; `fourwire mesh up` turns it on");
    struct msg_stack stack =
        stack_survey(&self->home, self->ipc, stack_services[STACK_MESH], &self->arena);
    const char *cause = stack.services.items[0].cause;
    if (*cause)
        return error_set(&self->error, FAULT_DOWN, "the mesh is not running: %s", cause);
    return error_set(&self->error, FAULT_DOWN, "the mesh is not running; start it with `%s`",
                     stack.pid ? "fourwire reload" : "fourwire up --detach");
}

/* Fails with FAULT_USAGE if the mesh is not enabled, and with FAULT_DOWN if it is not running. */
static bool connect_to_mesh(struct invocation *self, struct ipc_caller *out)
{
    if (command_caller(self, out) && ipc_instance(out->ipc, stack_services[STACK_MESH]))
        return true;
    if (!out->ipc && self->error.fault != FAULT_DOWN)
        return false;
    struct config *config = config_load(&self->home, &self->error);
    if (config)
        explain_absence(self, config->mesh.enabled);
    config_release(config);
    return false;
}

static void print_status_json(struct invocation *self, const struct msg_mesh_status *status)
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
    if (strcmp(peer->way, "punched") == 0)
        return "direct, punched";
    return strcmp(peer->via, peer->name) == 0 ? "direct" : arena_format(arena, "via %s", peer->via);
}

#define FULL_MTU 1400

static const char *describe_tunnel(const struct msg_mesh_peer *peer, struct arena *arena)
{
    if (strcmp(peer->tunnel, "up") != 0 && *peer->direct_problem)
        return arena_format(arena, "%s: %s", peer->tunnel, peer->direct_problem);
    if (strcmp(peer->tunnel, "up") != 0)
        return arena_format(arena, "%s%s%s", peer->tunnel, *peer->problem ? ": " : "",
                            peer->problem);
    const char *text = arena_format(arena, "to %s%s", peer->endpoint,
                                    strcmp(peer->transport, "tcp") == 0 ? " over TCP" : "");
    if (strcmp(peer->via, peer->name) != 0 && peer->tunnel_rtt_ms > 0)
        text = arena_format(arena, "%s, %s", text, milliseconds(peer->tunnel_rtt_ms, arena));
    if (peer->loss >= 0.01)
        text = arena_format(arena, "%s, %.0f%% lost", text, 100 * peer->loss);
    if (peer->mtu && peer->mtu < FULL_MTU)
        text = arena_format(arena, "%s, MTU %" PRIu64, text, peer->mtu);
    if (*peer->key_exchange)
        text = arena_format(arena, "%s, %s", text, peer->key_exchange);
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

static void print_outside(const struct msg_mesh_status *status, struct arena *arena)
{
    const char *nat =
        strcmp(status->nat, "keeps_ports") == 0     ? ", behind a NAT that keeps its port"
        : strcmp(status->nat, "changes_ports") == 0 ? ", behind a NAT that changes ports"
        : strcmp(status->nat, "random") == 0        ? ", behind a NAT that picks ports at random"
                                                    : "";
    if (status->outside.count)
        printf("Peers see it at %s%s.\n", text_printable(arena, status->outside.items[0]), nat);
    if (*status->port_mapping)
        printf("Port mapping: %s.\n", text_printable(arena, status->port_mapping));
    if (*status->port_mapping_problem)
        printf("Port mapping: %s.\n", text_printable(arena, status->port_mapping_problem));
    putchar('\n');
}

/* Each advice once, after the peers that it is for. */
static void print_advice(const struct msg_mesh_status *status, struct arena *arena)
{
    const struct msg_mesh_peer *peers = status->peers.items;
    for (size_t i = 0; i < status->peers.count; i++) {
        const char *names = NULL;
        for (size_t n = 0; *peers[i].direct_advice && n < status->peers.count; n++) {
            if (strcmp(peers[n].direct_advice, peers[i].direct_advice) != 0)
                continue;
            if (n < i)
                break;
            names = names ? arena_format(arena, "%s, %s", names, peers[n].name) : peers[n].name;
        }
        if (names)
            printf("\nFor a direct path to %s: %s\n", text_printable(arena, names),
                   text_printable(arena, peers[i].direct_advice));
    }
}

static void print_status(const struct msg_mesh_status *status, struct arena *arena)
{
    printf("This node is %s%s%s on %s, UDP port %" PRIu64 "%s.\n", status->address,
           *status->ipv4 ? " and " : "", status->ipv4, status->interface, status->port,
           status->tcp_port ? arena_format(arena, ", TCP port %" PRIu64, status->tcp_port) : "");
    print_outside(status, arena);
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
    print_advice(status, arena);
    if (*status->forwarding_problem)
        printf("\nProblem: %s. `fourwire reload` tries again.\n",
               text_printable(arena, status->forwarding_problem));
    if (*status->tcp_problem)
        printf("\nProblem: %s.\n", text_printable(arena, status->tcp_problem));
    print_drops(status, arena);
}

static bool run_status(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_mesh_status status;
    if (!connect_to_mesh(self, &caller) || !ipc_mesh_state(&caller, NULL, &status))
        return false;
    if (self->json)
        print_status_json(self, &status);
    else
        print_status(&status, &self->arena);
    return true;
}

const struct command command_mesh_status = {
    .name = "mesh status",
    .summary = "Show the mesh's peers, their round trips and paths",
    .details = "A peer is up when packets reach it, directly or through others. TUNNEL is this "
               "node's own tunnel to it, which a relayed peer may lack.",
    .run = run_status,
};

static const char *describe_use(const struct msg_mesh_route *route)
{
    if (!route->selected)
        return "no";
    return route->installed || !*route->via ? "yes" : "relayed only";
}

static void print_routes(const struct msg_mesh_routes *all, bool losers, struct arena *arena)
{
    struct table table = {.arena = arena, .right = 1 << 3};
    size_t hidden = 0;
    table_add(&table, "TO", "ORIGIN", "NEXT HOP", "METRIC", "USED", "WHY");
    for (size_t i = 0; i < all->routes.count; i++) {
        const struct msg_mesh_route *route = &all->routes.items[i];
        if (!route->selected && !losers) {
            hidden++;
            continue;
        }
        table_add(&table,
                  *route->from ? arena_format(arena, "%s from %s", route->to, route->from)
                               : route->to,
                  route->origin, *route->via ? route->via : "(here)",
                  arena_format(arena, "%" PRIu64, route->metric), describe_use(route), route->why);
    }
    table_print(&table, stdout);
    if (hidden)
        printf("\n--all shows the %zu that lost.\n", hidden);
}

static const char *join_hops(struct strings hops, struct arena *arena)
{
    const char *text = "";
    for (size_t i = 0; i < hops.count; i++)
        text = arena_format(arena, "%s%s%s", text, i ? " > " : "", hops.items[i]);
    return text;
}

static void print_policies(const struct msg_mesh_routes *all, struct arena *arena)
{
    struct table table = {.arena = arena};
    table_add(&table, "POLICY", "FROM", "TO", "PATH", "");
    for (size_t i = 0; i < all->policies.count; i++) {
        const struct msg_mesh_policy *policy = &all->policies.items[i];
        table_add(&table, policy->name, policy->from, policy->to, join_hops(policy->hops, arena),
                  *policy->problem ? arena_format(arena, "dropping: %s", policy->problem) : "");
    }
    table_print(&table, stdout);
    putchar('\n');
}

static bool run_routes(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_mesh_routes all;
    if (!connect_to_mesh(self, &caller) || !ipc_mesh_routes(&caller, NULL, &all))
        return false;
    if (self->json) {
        command_print_message(self, schema_mesh_routes(), &all);
        return true;
    }
    if (all.policies.count)
        print_policies(&all, &self->arena);
    print_routes(&all, command_flag(self, "all"), &self->arena);
    return true;
}

const struct command command_mesh_routes = {
    .name = "mesh routes",
    .summary = "Show the mesh's policies and routes, and why each is used",
    .details = "A packet takes the first policy that matches it, else the longest route. JSON "
               "always has the routes that lost.",
    .options =
        (const struct command_option[]){{.name = "all", .help = "Show the routes that lost too"},
                                        {0}},
    .run = run_routes,
};

static void print_hops(const struct msg_trace *trace, struct arena *arena)
{
    struct table table = {.arena = arena, .right = 1 << 0 | 1 << 3};
    table_add(&table, "HOP", "NAME", "ADDRESS", "RTT", "");
    for (size_t i = 0; i < trace->hops.count; i++) {
        const struct msg_trace_hop *hop = &trace->hops.items[i];
        const char *number = arena_format(arena, "%zu", i + 1);
        if (!*hop->address)
            table_add(&table, number, "-", "-", "-", "no answer");
        else
            table_add(&table, number, strcmp(hop->name, hop->address) != 0 ? hop->name : "-",
                      hop->address, arena_format(arena, "%.2f ms", hop->rtt_ms),
                      strcmp(hop->answer, "reached") == 0 ? "reached" : "");
    }
    putchar('\n');
    table_print(&table, stdout);
}

static void print_trace(const struct msg_trace *trace, struct arena *arena)
{
    printf("Path from %s to %s\n", trace->from, trace->to);
    printf("Why: %s\n", text_printable(arena, trace->why));
    if (trace->hops.count)
        print_hops(trace, arena);
    if (!trace->reached)
        printf("\nNot reached: %s\n", text_printable(arena, trace->problem));
}

static bool run_trace(struct invocation *self)
{
    struct msg_trace_query query = {self->arguments.items[0], command_value(self, "from")};
    if (strlen(query.to) > LIMIT_ADDRESS || (query.from && strlen(query.from) > LIMIT_ADDRESS))
        return error_set(&self->error, FAULT_USAGE, "a name or an address has %d bytes at most",
                         LIMIT_ADDRESS);
    struct ipc_caller caller;
    struct msg_trace trace;
    if (!connect_to_mesh(self, &caller))
        return false;
    caller.timeout_ms = TRACE_TIMEOUT_MS;
    if (!ipc_mesh_trace(&caller, &query, &trace))
        return false;
    if (self->json)
        command_print_message(self, schema_trace(), &trace);
    else
        print_trace(&trace, &self->arena);
    return trace.reached || command_exit(self, FAULT_UNREACHABLE);
}

const struct command command_mesh_trace = {
    .name = "mesh trace",
    .arguments = "PEER|ADDRESS",
    .summary = "Probe the path of a packet hop by hop, and say which policy or route chose it",
    .details = "A hop's round trip goes out along the path and comes back by the plain route. The "
               "exit code is 3 if the destination does not answer.",
    .examples = "fourwire mesh trace studio\n"
                "fourwire mesh trace 198.51.100.7 --from 192.0.2.20",
    .least = 1,
    .most = 1,
    .offer = OFFER_PEERS,
    .options = (const struct command_option[]){{.name = "from",
                                                .value = "ADDRESS",
                                                .help = "The source, such as a host on a subnet "
                                                        "that this node announces"},
                                               {0}},
    .run = run_trace,
};

static void print_key_json(struct invocation *self, const char *pem,
                           const uint8_t key[OVERLAY_KEY_SIZE])
{
    char hex[2 * OVERLAY_KEY_SIZE + 1];
    text_hex(hex, key, OVERLAY_KEY_SIZE);
    struct subnet prefix = overlay_prefix(key);
    struct address host = overlay_address(&prefix.address, OVERLAY_HOST);
    command_print_json(self, json_pack("{ssssssss}", "pem", pem, "mesh_key", hex, "address",
                                       address_format(&host).text, "prefix",
                                       address_format_subnet(&prefix).text));
}

static const char *encode_public(const EVP_PKEY *key, struct arena *arena)
{
    BIO *bio = BIO_new(BIO_s_mem());
    char *text = NULL;
    long size = bio && PEM_write_bio_PUBKEY(bio, key) ? BIO_get_mem_data(bio, &text) : 0;
    const char *pem = size > 0 ? arena_copy(arena, text, (size_t)size) : NULL;
    BIO_free(bio);
    return pem;
}

static bool run_key(struct invocation *self)
{
    uint8_t raw[OVERLAY_KEY_SIZE];
    EVP_PKEY *key = identity_load_mesh_key(&self->home, raw, &self->error);
    if (!key)
        return false;
    const char *pem = encode_public(key, &self->arena);
    EVP_PKEY_free(key);
    if (!pem)
        return error_set(&self->error, FAULT_FAILED, "OpenSSL cannot encode the key");
    if (self->json)
        print_key_json(self, pem, raw);
    else
        fputs(pem, stdout);
    return true;
}

const struct command command_mesh_key = {
    .name = "mesh key",
    .summary = "Print this node's public mesh key, for a foreign router",
    .details = "The key is Ed25519, in PEM. Paired nodes learn it by themselves. With --json the "
               "overlay address and prefix that follow from it are given too. No service need run.",
    .examples = "fourwire mesh key > desk.pem",
    .run = run_key,
};

static bool has_abandoned_routes(void)
{
    struct error error;
    struct buffer installed = {0};
    struct routes *routes = routes_open(&error);
    if (!routes)
        return false;
    routes_list_installed(routes, &installed);
    bool abandoned = installed.size && routes_lock(routes, &error);
    buffer_free(&installed);
    routes_close(routes);
    return abandoned;
}

void mesh_clear_after_crash(struct invocation *self, struct ipc *ipc)
{
    /* A node that never ran the mesh leaves another's routes alone. */
    if (!ipc || access(ipc_path(ipc, stack_services[STACK_MESH], "lock").path, F_OK) != 0 ||
        !has_abandoned_routes())
        return;
    char program[PATH_MAX];
    char *argv[] = {program, "--clear", *self->home.root ? "--home" : NULL, self->home.root, NULL};
    int status = 1, quiet = open("/dev/null", O_WRONLY | O_CLOEXEC);
    pid_t pid = quiet >= 0 && spawn_sibling("fourwire-mesh", program)
                    ? spawn_bound(argv, process_environment(), quiet, quiet)
                    : -1;
    if (pid > 0)
        waitpid(pid, &status, 0);
    if (quiet >= 0)
        close(quiet);
    if (status != 0)
        command_warn("the mesh crashed, and its routes stay unreachable until it starts again or "
                     "you run `sudo fourwire-mesh --clear`");
}
