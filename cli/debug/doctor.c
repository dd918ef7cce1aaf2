#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/debug/diagnosis.h"
#include "cli/debug/hostcheck.h"
#include "cli/debug/jobcheck.h"
#include "cli/debug/meshcheck.h"
#include "cli/location.h"
#include "cli/units.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/daemon/stack.h"
#include "lib/net/control.h"
#include "lib/node/identity.h"
#include "lib/node/peers.h"
#include "lib/os/fd.h"
#include "lib/os/spawn.h"
#include "lib/os/system.h"
#include "lib/os/tun.h"
#include "proto/jsonform.h"

#define INSPECT_MS 45000
#define SHARE_MS 2000

static const char *const level_names[] = {"ok", "warning", "problem"};

/* An errno, or 0. A child looks, as a stalled volume would hold this process for ever. */
static int try_share(const struct config_share *share)
{
    pid_t child = fork();
    if (child < 0)
        return errno;
    if (!child) {
        fd_close_from(0);
        bool ok = open(share->path, O_RDONLY | O_DIRECTORY) >= 0 &&
                  (!share->writable || access(share->path, W_OK) == 0);
        _exit(ok ? 0 : errno);
    }
    spawn_await_exit(child, SHARE_MS);
    int status = 0;
    if (waitpid(child, &status, WNOHANG) != 0)
        return WEXITSTATUS(status);
    kill(child, SIGKILL);
    return ETIMEDOUT;
}

static void check_shares(struct diagnosis *found, const struct ipc_caller *caller,
                         const struct config *config)
{
    static const char advice[] =
        "Check that its volume is mounted and answers, or correct the config.";
    struct msg_share_problems seen = {0};
    if (caller->ipc && ipc_transfer_shares(caller, NULL, &seen) && seen.problems.count) {
        for (size_t i = 0; i < seen.problems.count; i++)
            diagnosis_add(found, FINDING_PROBLEM, "shares",
                          i < seen.withheld ? DIAGNOSIS_WITHHELD_ADVICE : advice, "%s",
                          seen.problems.items[i]);
        return;
    }
    for (size_t i = 0; i < config->share_count; i++) {
        const struct config_share *share = &config->shares[i];
        int failure = try_share(share);
        if (failure)
            diagnosis_add(found, FINDING_PROBLEM, "shares",
                          system_withholds_file(failure) ? DIAGNOSIS_WITHHELD_ADVICE : advice,
                          "'%s' is %s: %s", share->name, share->path, strerror(failure));
    }
}

static void check_config(struct diagnosis *found, const struct ipc_caller *caller,
                         const struct home *home)
{
    struct error error;
    struct config *config = config_load(home, &error);
    if (!config) {
        diagnosis_add(found, FINDING_PROBLEM, "config",
                      "Correct it: until then no service can start or reload.", "%s", error.text);
        return;
    }
    diagnosis_add(found, FINDING_OK, "config", "", "this is '%s', on port %u", config->name,
                  config->port);
    check_shares(found, caller, config);
    config_release(config);
}

static void check_key(struct diagnosis *found, const struct home *home)
{
    struct identity identity;
    struct error error;
    struct stat status;
    struct home_path key = home_file(home->data, HOME_KEY);
    if (!identity_load(&identity, home, &error)) {
        diagnosis_add(found, FINDING_PROBLEM, "key",
                      "Restore it, or let `fourwire init` make one and pair again.", "%s",
                      error.text);
        return;
    }
    identity_free(&identity);
    if (stat(key.path, &status) == 0 && (status.st_mode & 077))
        diagnosis_add(found, FINDING_WARNING, "key", "Run `chmod 600` on it.",
                      "%s is open to other users", key.path);
    if (stat(home->data, &status) == 0 && (status.st_mode & 022))
        diagnosis_add(found, FINDING_WARNING, "key", "Run `chmod go-w` on it.",
                      "other users can replace the key and the peers in %s", home->data);
}

static void check_inbox(struct diagnosis *found, const struct ipc_caller *caller, const char *peer)
{
    struct ipc_caller patient = *caller;
    struct msg_peer_status status;
    patient.timeout_ms = INSPECT_MS;
    if (ipc_transfer_inspect(&patient, &(struct msg_peer_name){peer}, &status))
        diagnosis_inbox(found, peer, &status);
    else
        diagnosis_add(found, FINDING_PROBLEM, *peer ? peer : "inbox",
                      *peer ? "Run `fourwire doctor` there too." : "See `fourwire logs transfer`.",
                      "cannot ask about the inbox: %s", caller->error->text);
}

static void check_peer(struct diagnosis *found, const struct ipc_caller *caller, const char *peer)
{
    struct ipc_caller patient = *caller;
    struct msg_route_query query = {.peer = peer, .fresh = true, .all = true, .patient = true};
    struct msg_route route;
    patient.timeout_ms = CONTROL_ROUTE_CALL_MS;
    if (!ipc_router_route(&patient, &query, &route)) {
        diagnosis_add(found, FINDING_PROBLEM, peer, "See `fourwire logs router`.",
                      "cannot probe: %s", caller->error->text);
        return;
    }
    diagnosis_route(found, &route);
    if (!route.fault)
        check_inbox(found, caller, peer);
}

static void check_host(struct diagnosis *found, const struct ipc_caller *caller)
{
    struct thunderbolt_peer peers[THUNDERBOLT_PEERS_MAX];
    struct devices devices;
    struct msg_view view;
    size_t count = thunderbolt_peers(peers, found->arena);
    if (!links_scan(&devices, found->arena, caller->error))
        return;
    if (!count || !caller->ipc || !ipc_discovery_state(caller, NULL, &view))
        view = (struct msg_view){0};
    for (size_t i = 0; i < count; i++)
        hostcheck_thunderbolt(found, &peers[i], &devices, &view);
    if (system_runs("tailscaled"))
        hostcheck_tailscale(found, &devices);
}

static void check_wires(struct diagnosis *found, const struct ipc_caller *caller, const char *only)
{
    struct msg_view view;
    if (!ipc_discovery_state(caller, NULL, &view))
        return; /* already among the findings about the services */
    diagnosis_links(found, &view);
    check_inbox(found, caller, "");
    if (!view.peers.count)
        diagnosis_add(found, FINDING_WARNING, "peers",
                      "Run `fourwire invite` here and `fourwire join` on the other machine.",
                      "none is paired");
    for (size_t i = 0; i < view.peers.count; i++) {
        if (!only || strcmp(only, view.peers.items[i].name) == 0)
            check_peer(found, caller, view.peers.items[i].name);
    }
}

static void check_tunnels(struct diagnosis *found, const struct ipc_caller *caller,
                          const char *only)
{
    struct msg_mesh_status status;
    struct msg_mesh_routes routes;
    struct msg_view view;
    struct peers known = {0};
    if (!ipc_mesh_state(caller, NULL, &status) || !ipc_mesh_routes(caller, NULL, &routes)) {
        diagnosis_add(found, FINDING_PROBLEM, "mesh", "See `fourwire logs mesh`.", "%s",
                      caller->error->text);
        return;
    }
    if (ipc_discovery_state(caller, NULL, &view))
        known = (struct peers){view.peers.items, view.peers.count};
    for (size_t i = 0; i < status.peers.count; i++) {
        const struct msg_mesh_peer *peer = &status.peers.items[i];
        if (!only || strcmp(only, peer->name) == 0)
            meshcheck_peer(found, peer, peer->foreign ? NULL : peers_by_name(&known, peer->name));
    }
    meshcheck_forwarding(found, &status);
    meshcheck_policies(found, &routes);
}

/* After the wires, whose probes make each peer say hello. */
static void check_mesh(struct diagnosis *found, const struct ipc_caller *caller,
                       const struct msg_stack *stack, const char *only)
{
    const struct msg_member *mesh = stack_service(stack, stack_services[STACK_MESH]);
    if (mesh && stack_is_ready(mesh))
        check_tunnels(found, caller, only);
    else if (mesh && (stack->pid || stack->services.items[0].pid))
        meshcheck_service(found, mesh, tun_probe());
}

static void print_json(struct invocation *self, const struct diagnosis *found)
{
    json_t *findings = json_array();
    for (const struct finding *each = found->first; each; each = each->next)
        json_array_append_new(findings, json_pack("{sssososo}", "level", level_names[each->level],
                                                  "subject", jsonform_string(each->subject), "text",
                                                  jsonform_string(each->text), "advice",
                                                  jsonform_string(each->advice)));
    command_print_json(
        self, json_pack("{sbso}", "ok", !found->counts[FINDING_PROBLEM], "findings", findings));
}

static void print_text(const struct diagnosis *found, struct arena *arena)
{
    for (const struct finding *each = found->first; each; each = each->next) {
        printf("%-8s %s: %s\n", level_names[each->level], text_printable(arena, each->subject),
               text_printable(arena, each->text));
        if (*each->advice)
            printf("%-8s -> %s\n", "", text_printable(arena, each->advice));
    }
    printf("\n%s, %s.\n", units_count(arena, found->counts[FINDING_PROBLEM], "problem"),
           units_count(arena, found->counts[FINDING_WARNING], "warning"));
}

/* A program of its own, as it needs libraries that no other command should pay for loading. */
static bool run_self_test(struct invocation *self)
{
    char program[PATH_MAX] = "";
    if (self->arguments.count)
        return error_set(&self->error, FAULT_USAGE, "--self-test tries this machine, not a peer");
    if (spawn_sibling("fourwire-selftest", program))
        execv(program, (char *[]){program, self->json ? "--json" : NULL, NULL});
    return error_system(&self->error, "cannot run %s", program);
}

static bool run(struct invocation *self)
{
    if (command_flag(self, "self-test"))
        return run_self_test(self);
    const char *only = NULL;
    struct ipc_caller caller;
    if ((self->arguments.count && !location_peer(self, self->arguments.items[0], &only)) ||
        (!command_caller(self, &caller) && self->error.fault != FAULT_DOWN))
        return false;
    struct diagnosis found = {.arena = &self->arena, .macos = system_is_macos()};
    struct msg_stack stack = stack_survey(&self->home, caller.ipc, NULL, &self->arena);
    check_config(&found, &caller, &self->home);
    check_key(&found, &self->home);
    diagnosis_stack(&found, &stack);
    check_host(&found, &caller);
    if (caller.ipc)
        check_wires(&found, &caller, only);
    check_mesh(&found, &caller, &stack, only);
    if (!only)
        jobcheck_all(&found, &caller);
    if (self->json)
        print_json(self, &found);
    else
        print_text(&found, &self->arena);
    return !found.counts[FINDING_PROBLEM] || command_exit(self, FAULT_FAILED);
}

static const struct command_option options[] = {
    {.name = "self-test",
     .help = "Instead, try each system call that Fourwire needs, for a report"},
    {0}};

const struct command command_doctor = {
    .name = "doctor",
    .arguments = "[PEER]",
    .summary = "Look for the usual troubles, and say what to do",
    .details =
        "Checks the config, key, services, links and inbox, then every wire to each peer, or "
        "to PEER, and the inbox there, the mesh if it is enabled, and the stored jobs. It changes "
        "nothing. The exit "
        "code is 1 if there is a problem; warnings leave it 0.",
    .most = 1,
    .offer = OFFER_PEERS,
    .options = options,
    .run = run,
};
