#include "cli/arguments.h"
#include "cli/help.h"
#include "cli/overview.h"
#include "proto/jsonform.h"

static bool run(struct invocation *self, int argc, char **argv)
{
    struct arguments common;
    if (!arguments_parse(self, argc, argv, &common))
        return false;
    if (common.version) {
        printf("fourwire %s\n", FOURWIRE_VERSION);
    } else if (!self->command && !common.help && !common.family) {
        return home_find(&self->home, common.home, &self->error) && overview_show(self);
    } else if (!self->command) {
        help_list(common.help ? stdout : stderr, common.family, &self->arena);
        return common.help || command_exit(self, FAULT_USAGE);
    } else if (common.help) {
        help_describe(stdout, self->command, &self->arena);
    } else {
        return home_find(&self->home, common.home, &self->error) && self->command->run(self);
    }
    return true;
}

static bool flush_output(struct invocation *self)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           error_system(&self->error, "cannot write to standard output");
}

static void report_failure(struct invocation *self)
{
    if (!self->json || self->out != stderr)
        command_warn("%s", self->error.text);
    if (!self->json)
        return;
    json_t *failure = json_pack(
        "{sbsosiss}", "ok", false, "error", jsonform_string(self->error.text), "exit",
        command_exit_code(self->error.fault), "cause", error_cause_name(self->error.cause));
    if (self->command && self->command->explain)
        self->command->explain(self, failure);
    command_print_json(self, failure);
}

int main(int argc, char **argv)
{
    struct invocation self = {.out = stdout};
    bool ok = run(&self, argc, argv) && flush_output(&self);
    if (!ok && *self.error.text)
        report_failure(&self);
    if (self.ipc)
        ipc_close(self.ipc);
    arena_free(&self.arena);
    return ok ? 0 : command_exit_code(self.error.fault);
}
