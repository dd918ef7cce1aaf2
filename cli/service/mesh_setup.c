/* `mesh up` and `mesh down`: the config, the privilege and the names. */
#include <unistd.h>

#include "cli/init.h"
#include "cli/program.h"
#include "cli/service/commands.h"
#include "cli/service/resolver.h"
#include "lib/config/config_edit.h"
#include "lib/daemon/stack.h"
#include "lib/os/system.h"
#include "proto/dns.h"
#include "proto/jsonform.h"

static struct manager manager_for(struct invocation *self)
{
    return (struct manager){system_is_macos(), &self->arena, &self->error};
}

static bool set_enabled(const struct home *home, bool enabled, bool *changed, struct error *error)
{
    struct config_edit edit;
    bool ok = config_edit_open(&edit, home, error);
    *changed = ok && edit.config->mesh.enabled != enabled;
    if (*changed) {
        config_edit_remove(&edit, "mesh", "enabled");
        ok = config_edit_add(&edit, "mesh", "enabled", enabled ? "true" : "false", error) &&
             config_edit_save(&edit, error);
    }
    config_edit_close(&edit);
    return ok;
}

static bool is_running(struct invocation *self, const char *service)
{
    struct ipc_caller caller;
    return command_caller(self, &caller) && ipc_instance(caller.ipc, service);
}

static bool explain_failure(struct invocation *self)
{
    const char *mesh = stack_services[STACK_MESH];
    struct msg_stack stack = stack_survey(&self->home, self->ipc, mesh, &self->arena);
    const char *cause = stack.services.items[0].cause;
    return error_set(&self->error, FAULT_FAILED, "the mesh did not start: %s",
                     *cause ? cause : "see `fourwire logs mesh`");
}

/* Root, a container or a file capability has the privilege already, so the mesh is tried first. */
static bool start(struct invocation *self)
{
    const char *mesh = stack_services[STACK_MESH];
    if (is_running(self, stack_services[0]))
        program_run_own(self, "reload", NULL);
    else if (!program_start_node(self))
        return false;
    if (is_running(self, mesh))
        return true;
    if (geteuid() == 0 && !system_is_macos())
        return explain_failure(self);
    if (!self->json)
        command_warn("the mesh needs a network interface of its own, so sudo may ask for your "
                     "password");
    return service_grant_mesh(self) && program_run_own(self, "reload", NULL) &&
           (is_running(self, mesh) || explain_failure(self));
}

static void undo_enabling(struct invocation *self)
{
    struct error failure = self->error;
    if (set_enabled(&self->home, false, &(bool){0}, &self->error))
        program_run_own(self, "reload", NULL);
    self->error = failure;
}

static bool run_up(struct invocation *self)
{
    struct manager manager = manager_for(self);
    struct ipc_caller caller;
    struct msg_mesh_status status;
    bool changed, names = !command_flag(self, "no-names");
    if (!service_check_user(self) || !init_node(&self->home, NULL, &(bool){0}, &self->error) ||
        !set_enabled(&self->home, true, &changed, &self->error))
        return false;
    if (!start(self)) {
        if (changed)
            undo_enabling(self);
        return false;
    }
    if (names && !(names = resolver_add(&manager)))
        command_warn("addresses work, but ." DNS_DOMAIN " names do not: %s", self->error.text);
    if (!command_caller(self, &caller) || !ipc_mesh_state(&caller, NULL, &status))
        return false;
    if (self->json) {
        command_print_json(self, json_pack("{sb so sb}", "ok", true, "address",
                                           jsonform_string(status.address), "names", names));
        return true;
    }
    printf("The mesh is up, and this node is %s. Run `fourwire mesh up` on its peers too.\n",
           status.address);
    if (names)
        printf("Any program reaches them by name, as in `ssh %s." DNS_DOMAIN "`.\n",
               status.peers.count ? status.peers.items[0].name : "nas");
    return true;
}

static bool run_down(struct invocation *self)
{
    struct manager manager = manager_for(self);
    bool changed = false;
    if (!service_check_user(self) || (access(self->home.config, F_OK) == 0 &&
                                      !set_enabled(&self->home, false, &changed, &self->error)))
        return false;
    /* launchd's helper must outlast the mesh, whose routes it removes; systemd's unit is the mesh.
     */
    if ((!manager.launchd && !service_revoke_mesh(self)) ||
        (is_running(self, stack_services[0]) && !program_run_own(self, "reload", NULL)) ||
        (manager.launchd && !service_revoke_mesh(self)) || !resolver_remove(&manager))
        return false;
    if (is_running(self, stack_services[STACK_MESH]))
        return error_set(&self->error, FAULT_FAILED,
                         "the mesh is off in the config, but was started by hand and still runs");
    if (self->json)
        command_print_json(self, json_pack("{sb}", "ok", true));
    else
        puts("The mesh is off. Its key stays, so it will have the same address again.");
    return true;
}

const struct command command_mesh_up = {
    .name = "mesh up",
    .summary = "Turn the mesh on, to reach your machines from anywhere",
    .details = "Enables the mesh in the config, starts the node if it is down, and has the system "
               "resolve NAME." DNS_DOMAIN ". Run it without sudo: it asks for root itself, only "
               "for the steps that need it, and the mesh never runs as root.",
    .options =
        (const struct command_option[]){
            {.name = "no-names", .help = "Leave the system's resolver as it is"}, {0}},
    .run = run_up,
};

const struct command command_mesh_down = {
    .name = "mesh down",
    .summary = "Turn the mesh off, and take its privilege away",
    .details = "Undoes `mesh up`. The rest of the node runs on.",
    .run = run_down,
};
