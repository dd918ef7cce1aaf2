#include "cli/command.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "proto/jsonform.h"

const struct command_row command_table[] = {
#define HEADING(text) {.heading = (text)},
#define COMMAND(name) {.command = &command_##name},
#include "cli/commands.def"
    {0}};

const struct command_option command_common_options[] = {
    {.name = "home",
     .value = "DIR",
     .help = "Use the node whose files are all under DIR",
     .offer = OFFER_FOLDERS},
    {.name = "json", .help = "Print JSON, one object a line"},
    {.name = "help", .help = "Show how to use the command", .letter = 'h'},
    {.name = "version", .help = "Show the release"},
    {0}};

struct strings command_values(const struct invocation *self, const char *name)
{
    const struct command_option *options = self->command->options;
    for (size_t i = 0; options && options[i].name; i++) {
        if (strcmp(options[i].name, name) == 0)
            return self->values[i];
    }
    abort();
}

bool command_flag(const struct invocation *self, const char *name)
{
    return command_values(self, name).count > 0;
}

const char *command_value(const struct invocation *self, const char *name)
{
    struct strings values = command_values(self, name);
    return values.count ? values.items[values.count - 1] : NULL;
}

bool command_number(struct invocation *self, const char *name, uint64_t least, uint64_t most,
                    uint64_t *out)
{
    const char *value = command_value(self, name);
    return !value || text_number(value, least, most, out) ||
           error_set(&self->error, FAULT_USAGE,
                     "--%s needs a number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, least,
                     most, value);
}

bool command_caller(struct invocation *self, struct ipc_caller *out)
{
    if (!self->ipc)
        self->ipc = ipc_open(&self->home, &self->error);
    *out = (struct ipc_caller){.ipc = self->ipc, .arena = &self->arena, .error = &self->error};
    return self->ipc != NULL;
}

void command_print_json(struct invocation *self, json_t *json)
{
    char *line = jsonform_line(json);
    fprintf(self->out, "%s\n", line);
    fflush(self->out);
    free(line);
}

void command_print_message(struct invocation *self, const struct schema *schema,
                           const void *message)
{
    command_print_json(self, jsonform_encode(schema, message, false));
}

void command_warn(const char *format, ...)
{
    char text[2 * LIMIT_PATH + LIMIT_REASON];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    struct arena arena = {0};
    fflush(stdout);
    fprintf(stderr, "fourwire: %s\n", text_printable(&arena, text));
    arena_free(&arena);
}

bool command_exit(struct invocation *self, enum fault fault)
{
    self->error = (struct error){.fault = fault};
    return false;
}

int command_exit_code(enum fault fault)
{
    if (fault == FAULT_DOWN)
        return FAULT_UNREACHABLE;
    return fault >= FAULT_FAILED && fault <= FAULT_UNTRUSTED ? (int)fault : FAULT_FAILED;
}

bool command_reload_services(struct invocation *self)
{
    struct ipc_caller caller;
    if (!command_caller(self, &caller))
        return self->error.fault == FAULT_DOWN;
    return stack_reload(self->ipc, NULL, &self->error) ||
           error_wrap(&self->error, "the change is saved");
}
