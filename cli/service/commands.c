/* `fourwire service install` and `uninstall`. The manager runs `fourwire up`, so `status`, `logs`,
 * `reload` and `down` work as they do without one. */
#include "cli/service/commands.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/init.h"
#include "cli/service/manager.h"
#include "cli/supervisor/logs.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/config/config.h"
#include "lib/daemon/stack.h"
#include "lib/os/spawn.h"
#include "lib/os/system.h"
#include "proto/jsonform.h"

#define NODE_WAIT_MS 60000
#define POLL_MS 50
#define UNIT_FILE_MAX 65536

struct setup {
    struct invocation *call;
    struct manager manager;
    struct unit_request request;
    struct unit unit;
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* By its name in PATH, if it has one: a package manager's link outlasts an upgrade. */
static const char *find_program(struct arena *arena)
{
    char own[PATH_MAX] = "", real[PATH_MAX], other[PATH_MAX];
    if (!spawn_sibling("fourwire", own) || !realpath(own, real))
        return NULL;
    char *rest = arena_text(arena, variable("PATH"));
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        const char *path = arena_format(arena, "%s/fourwire", folder);
        if (*folder == '/' && realpath(path, other) && strcmp(real, other) == 0)
            return path;
    }
    return arena_text(arena, real);
}

static bool choose(struct setup *self, enum unit_kind kind)
{
    self->request.kind = kind;
    return unit_make(&self->request, &self->unit, &self->call->arena, &self->call->error);
}

static bool prepare(struct setup *self, struct invocation *call, bool for_sudo_user)
{
    struct arena *arena = &call->arena;
    bool launchd = system_is_macos(), sudo = geteuid() == 0 && *variable("SUDO_USER");
    const struct passwd *user =
        sudo && for_sudo_user ? getpwnam(variable("SUDO_USER")) : getpwuid(geteuid());
    if (!user)
        return error_set(&call->error, FAULT_USAGE, "this user has no name on this system");
    *self = (struct setup){.call = call, .manager = {launchd, arena, &call->error}};
    struct unit_request *request = &self->request;
    *request = (struct unit_request){
        .launchd = launchd, .user = arena_text(arena, user->pw_name), .uid = user->pw_uid};
    for (size_t i = 0; i < UNIT_VARIABLES; i++)
        request->values[i] =
            strcmp(unit_variables[i], "FOURWIRE_HOME") != 0 ? variable(unit_variables[i]) : "";
    const char *home = *variable("HOME") == '/' ? variable("HOME") : user->pw_dir;
    if (!launchd && *variable("XDG_CONFIG_HOME") == '/')
        request->user_folder = arena_format(arena, "%s/systemd/user", variable("XDG_CONFIG_HOME"));
    else
        request->user_folder = arena_format(
            arena, "%s/%s", home, launchd ? "Library/LaunchAgents" : ".config/systemd/user");
    char real[PATH_MAX];
    request->root = arena_text(arena, realpath(call->home.root, real) ? real : call->home.root);
    request->program = find_program(arena);
    return request->program || error_system(&call->error, "cannot find this program's own file");
}

static bool report(struct setup *self, bool installed, bool changed, const char *text)
{
    if (self->call->json)
        command_print_json(self->call, json_pack("{sbsbsbsssoso}", "ok", true, "installed",
                                                 installed, "changed", changed, "manager",
                                                 self->manager.launchd ? "launchd" : "systemd",
                                                 "name", jsonform_string(self->unit.name), "file",
                                                 jsonform_string(self->unit.path)));
    else
        puts(text);
    return true;
}

static bool is_current(const struct unit *unit)
{
    struct buffer text = {0};
    struct error ignored;
    bool same = file_read(unit->path, UNIT_FILE_MAX, &text, &ignored) &&
                strcmp((char *)text.data, unit->text) == 0;
    buffer_free(&text);
    return same;
}

static bool install_mesh(struct setup *self, bool *changed)
{
    char helper[PATH_MAX] = "";
    if (!choose(self, UNIT_MESH))
        return false;
    /* launchd runs it as root, so not from a folder that a user can write, as Homebrew's is. */
    if (self->manager.launchd && spawn_sibling("fourwire-mesh-helper", helper) &&
        !manager_copy_as_root(&self->manager, helper, UNIT_MESH_HELPER, "755"))
        return false;
    *changed = !is_current(&self->unit);
    if (!manager_enable(&self->manager, &self->unit))
        return false;
    if (!manager_restart(&self->manager, &self->unit))
        return !self->manager.launchd &&
               error_wrap(&self->call->error,
                          "the mesh did not start; is it enabled in the config? See `journalctl "
                          "-u %s`",
                          self->unit.name);
    return true;
}

static bool has_running_job(const struct ipc_caller *caller)
{
    struct msg_jobs jobs;
    if (!ipc_instance(caller->ipc, "transfer") || !ipc_transfer_state(caller, NULL, &jobs))
        return false;
    for (size_t i = 0; i < jobs.jobs.count; i++) {
        if (!jobs.jobs.items[i].ended)
            return true;
    }
    return false;
}

static bool await_node(const struct ipc_caller *caller, bool up)
{
    struct clock_countdown countdown = clock_countdown(NODE_WAIT_MS);
    /* A supervisor answers once its services are ready. */
    while (up ? !ipc_instance(caller->ipc, STACK_SUPERVISOR) ||
                    !ipc_supervisor_state(caller, NULL, &(struct msg_stack){0})
              : ipc_instance(caller->ipc, STACK_SUPERVISOR) != 0) {
        if (!clock_countdown_step(&countdown))
            return error_fail(caller->error, CAUSE_TIMED_OUT, "the node is not %s after %d s",
                              up ? "up" : "down", NODE_WAIT_MS / 1000);
        clock_sleep_ms(POLL_MS);
    }
    return true;
}

/* The supervisor's own word on why it could not start says more than the manager's. */
static void explain_failure(struct invocation *call, size_t old_size)
{
    static const char mark[] = " " STACK_SUPERVISOR " error: ";
    struct buffer log = {0};
    struct error ignored;
    if (file_read(home_file(call->home.state, LOGS_NAME).path, LOGS_MAX_BYTES, &log, &ignored) &&
        log.size > old_size) {
        const char *line = strstr((char *)log.data + old_size, mark);
        if (line)
            error_set(&call->error, FAULT_FAILED, "%.*s", (int)strcspn(line + strlen(mark), "\n"),
                      line + strlen(mark));
    }
    buffer_free(&log);
}

static bool take_over(struct setup *self, const struct ipc_caller *caller, bool is_up)
{
    struct stat log = {0};
    stat(home_file(self->call->home.state, LOGS_NAME).path, &log);
    if (is_up && !(ipc_supervisor_stop(caller, NULL, NULL) && await_node(caller, false)))
        return false;
    if (manager_restart(&self->manager, &self->unit) && await_node(caller, true))
        return true;
    explain_failure(self->call, (size_t)log.st_size);
    return false;
}

static bool remove_kind(struct setup *self, enum unit_kind kind, bool *removed)
{
    if (!choose(self, kind))
        return false;
    /* Under systemd, a system unit is root's node. */
    if (access(self->unit.path, F_OK) < 0 ||
        (kind == UNIT_SYSTEM && !self->manager.launchd && geteuid() != 0))
        return true;
    *removed = true;
    return manager_remove(&self->manager, &self->unit);
}

static bool check_alone(const struct msg_stack *stack, struct error *error)
{
    for (size_t i = 0; i < stack->services.count && i < STACK_MESH; i++) {
        const struct msg_member *service = &stack->services.items[i];
        if (service->pid && !service->supervised)
            return error_set(error, FAULT_FAILED,
                             "%s is already running on its own; stop it first%s", service->name,
                             system_is_macos() ? ""
                                               : ", as with `systemctl --user disable --now "
                                                 "fourwire.target`");
    }
    return true;
}

static bool install_node(struct setup *self)
{
    struct invocation *call = self->call;
    const struct manager *manager = &self->manager;
    struct ipc_caller caller;
    bool boot = command_flag(call, "boot") || geteuid() == 0, removed = false;
    enum unit_kind kind = geteuid() == 0 || (boot && manager->launchd) ? UNIT_SYSTEM : UNIT_USER;
    if (!choose(self, kind) || !command_caller(call, &caller))
        return false;
    struct msg_stack stack = stack_survey(&call->home, caller.ipc, NULL, &call->arena);
    bool busy = has_running_job(&caller), existed = access(self->unit.path, F_OK) == 0;
    bool changed = !is_current(&self->unit);
    if (!check_alone(&stack, &call->error) ||
        (boot && !manager->launchd && kind == UNIT_USER &&
         !manager_linger(manager, self->request.user)) ||
        !manager_enable(manager, &self->unit) ||
        !remove_kind(self, kind == UNIT_USER ? UNIT_SYSTEM : UNIT_USER, &removed) ||
        !choose(self, kind))
        return false;
    bool is_up = ipc_instance(caller.ipc, STACK_SUPERVISOR);
    bool settled = !changed && is_up && manager_runs(manager, &self->unit, stack.pid);
    if (!settled && is_up && busy) {
        command_warn("a job is running, so the node was not restarted; to hand it over to the "
                     "manager now, run this again when the job has ended");
    } else if (!settled && !take_over(self, &caller, is_up)) {
        if (!existed)
            manager_remove(&(struct manager){manager->launchd, manager->arena, &(struct error){0}},
                           &self->unit);
        return false;
    }
    if (manager->launchd && !boot && !call->json)
        command_warn("macOS may ask whether fourwire may use the local network, and needs a yes. "
                     "If no peer answers, run `fourwire doctor`");
    return report(self, true, changed,
                  boot ? "fourwire is up, and starts at each boot"
                       : "fourwire is up, and starts at each login");
}

bool service_check_user(struct invocation *call)
{
    return geteuid() != 0 || !*variable("SUDO_USER") ||
           access(home_file(call->home.data, HOME_KEY).path, F_OK) == 0 ||
           error_set(&call->error, FAULT_USAGE,
                     "run this without sudo; for a node of root's, run `fourwire init` first");
}

static bool run_install(struct invocation *call)
{
    struct setup setup;
    bool created, changed = false;
    if (command_flag(call, "mesh"))
        return prepare(&setup, call, true) && install_mesh(&setup, &changed) &&
               report(&setup, true, changed,
                      "the mesh has its privilege, now and at each boot; run `fourwire reload`");
    /* The unit names the node's folder by its real path, so that must exist first. */
    if (!service_check_user(call) || !prepare(&setup, call, false) || !choose(&setup, UNIT_USER) ||
        !init_node(&call->home, NULL, &created, &call->error))
        return false;
    struct config *config = config_load(&call->home, &call->error);
    if (!config)
        return false;
    config_release(config);
    return prepare(&setup, call, false) && install_node(&setup);
}

static bool remove_mesh(struct setup *self, bool *removed)
{
    return remove_kind(self, UNIT_MESH, removed) &&
           (!*removed || !self->manager.launchd ||
            manager_copy_as_root(&self->manager, NULL, UNIT_MESH_HELPER, NULL));
}

static bool remove_node(struct setup *self, bool *removed)
{
    return remove_kind(self, UNIT_SYSTEM, removed) &&
           (*removed || remove_kind(self, UNIT_USER, removed));
}

static bool run_uninstall(struct invocation *call)
{
    struct setup setup;
    bool removed = false, mesh = command_flag(call, "mesh");
    return prepare(&setup, call, mesh) && (mesh ? remove_mesh : remove_node)(&setup, &removed) &&
           report(&setup, false, removed,
                  removed ? "the service is stopped and removed" : "no such service is installed");
}

bool service_grant_mesh(struct invocation *call)
{
    struct setup setup;
    return prepare(&setup, call, false) && install_mesh(&setup, &(bool){0});
}

bool service_revoke_mesh(struct invocation *call)
{
    struct setup setup;
    return prepare(&setup, call, false) && remove_mesh(&setup, &(bool){false});
}

static const struct command_option install_options[] = {
    {.name = "boot", .help = "Start at boot, before anyone logs in; may ask for your password"},
    {.name = "mesh",
     .help = "Instead, give this user's mesh its privilege, as `mesh up` does; needs root"},
    {0}};

const struct command command_service_install = {
    .name = "service install",
    .summary = "Start the node now, and at each login or boot",
    .details = "Has systemd, or launchd on macOS, run `fourwire up`. A node that is up is "
               "restarted under it, unless a job is running. `fourwire down` stops the node until "
               "the next login or boot, or until this is repeated.",
    .examples = "fourwire service install --boot",
    .options = install_options,
    .run = run_install,
};

static const struct command_option uninstall_options[] = {
    {.name = "mesh", .help = "Instead, take the mesh's privilege away; needs root"}, {0}};

const struct command command_service_uninstall = {
    .name = "service uninstall",
    .summary = "Stop the node's service, and remove it",
    .details = "Undoes `service install`. The node's key, peers and files stay.",
    .options = uninstall_options,
    .run = run_uninstall,
};
