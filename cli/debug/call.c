/* The commands that make one IPC call: debug call, debug state and debug log-level. */
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/table.h"
#include "lib/daemon/stack.h"
#include "proto/jsonform.h"

#define TIMEOUT_SECONDS 30
#define TIMEOUT_SECONDS_MAX 3600

static const char *field_names(const struct schema *schema, struct arena *arena)
{
    const char *names = "";
    for (const struct field *field = schema->fields; field->name; field++)
        names = arena_format(arena, "%s%s%s", names, *names ? ", " : "", field->name);
    return names;
}

static json_t *method_json(const struct method *method, struct arena *arena)
{
    const struct schema *request = method->request();
    void *defaults = arena_alloc(arena, request->size);
    schema_clear(request, defaults);
    return json_pack("{sssssssoss}", "service", method->service, "method", method->name, "doc",
                     method->doc, "request", jsonform_encode(request, defaults, false), "reply",
                     method->reply()->name);
}

static bool list_methods(struct invocation *self, const char *service)
{
    struct table table = {.arena = &self->arena};
    table_add(&table, "SERVICE", "METHOD", "REQUEST", "DOES");
    for (const struct method *const *each = schema_methods; *each; each++) {
        const struct method *method = *each;
        bool common = *method->service == '*';
        if (service && !common && strcmp(service, method->service) != 0)
            continue;
        if (self->json)
            command_print_json(self, method_json(method, &self->arena));
        const char *fields = field_names(method->request(), &self->arena);
        table_add(&table, common ? "(any)" : method->service, method->name,
                  strlen(fields) > 24 ? arena_format(&self->arena, "%.21s...", fields) : fields,
                  method->doc);
    }
    if (!self->json)
        table_print(&table, stdout);
    return true;
}

/* The codecs ignore a field that they do not know; typed by a person, it is a mistake. */
static bool check_fields(struct invocation *self, const struct schema *schema, json_t *object)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const struct field *field = schema->fields;
        while (field->name && strcmp(field->name, json_object_iter_key(at)) != 0)
            field++;
        if (!field->name)
            return error_set(&self->error, FAULT_USAGE, "the request has no field '%s'; it has %s",
                             json_object_iter_key(at),
                             schema->fields->name ? field_names(schema, &self->arena) : "none");
    }
    return true;
}

static bool read_request(struct invocation *self, const struct schema *schema, const char *text,
                         void *request)
{
    json_error_t problem;
    json_t *json =
        strcmp(text, "-") == 0 ? json_loadf(stdin, 0, &problem) : json_loads(text, 0, &problem);
    if (!json)
        return error_set(&self->error, FAULT_USAGE, "the request is not valid JSON: %s",
                         problem.text);
    bool ok = check_fields(self, schema, json) &&
              jsonform_decode(schema, json, request, &self->arena, &self->error);
    json_decref(json);
    return ok;
}

static void print_reply(struct invocation *self, const struct schema *schema, const void *reply)
{
    json_t *json = jsonform_encode(schema, reply, false);
    if (self->json || !isatty(STDOUT_FILENO)) {
        command_print_json(self, json);
        return;
    }
    json_dumpf(json, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    putchar('\n');
    json_decref(json);
}

static bool call(struct invocation *self, const char *name, const char *text, uint64_t seconds)
{
    const char *service = self->arguments.items[0];
    const struct method *method = schema_find_method(service, name);
    if (!method)
        return error_set(&self->error, FAULT_USAGE,
                         "%s has no method '%s'; `fourwire debug call %s` lists them", service,
                         name, service);
    void *request = arena_alloc(&self->arena, method->request()->size);
    void *reply = arena_alloc(&self->arena, method->reply()->size);
    struct ipc_caller caller;
    if (!read_request(self, method->request(), text, request) || !command_caller(self, &caller))
        return false;
    caller.service = service;
    caller.timeout_ms = (int)seconds * 1000;
    if (!ipc_call(&caller, method, request, reply))
        return false;
    print_reply(self, method->reply(), reply);
    return true;
}

static bool run_call(struct invocation *self)
{
    struct strings words = self->arguments;
    uint64_t seconds = TIMEOUT_SECONDS;
    if ((words.count && !stack_check_name(words.items[0], &self->error)) ||
        !command_number(self, "timeout", 1, TIMEOUT_SECONDS_MAX, &seconds))
        return false;
    if (words.count < 2)
        return list_methods(self, words.count ? words.items[0] : NULL);
    return call(self, words.items[1], words.count > 2 ? words.items[2] : "{}", seconds);
}

static const struct command_option call_options[] = {
    {.name = "timeout", .value = "SECONDS", .help = "Wait this long for the reply (default 30)"},
    {0}};

const struct command command_debug_call = {
    .name = "debug call",
    .arguments = "[SERVICE [METHOD [JSON]]]",
    .summary = "Make one call to a service, or list its methods",
    .details = "Prints the reply as JSON. A field that the request leaves out is zero or empty. "
               "`-` reads the request from standard input.",
    .examples = "fourwire debug call router\n"
                "fourwire debug call router route '{\"peer\": \"nas\", \"all\": true}'",
    .most = 3,
    .offer = OFFER_SERVICES,
    .options = call_options,
    .run = run_call,
};

static bool run_state(struct invocation *self)
{
    return stack_check_name(self->arguments.items[0], &self->error) &&
           call(self, "state", "{}", TIMEOUT_SECONDS);
}

const struct command command_debug_state = {
    .name = "debug state",
    .arguments = "SERVICE",
    .summary = "Dump a service's view as JSON",
    .least = 1,
    .most = 1,
    .offer = OFFER_SERVICES,
    .run = run_state,
};

static bool run_log_level(struct invocation *self)
{
    struct strings words = self->arguments;
    struct msg_log_level level = {words.count > 1 ? words.items[1] : ""};
    struct ipc_caller caller;
    if (!stack_check_name(words.items[0], &self->error) || !command_caller(self, &caller))
        return false;
    caller.service = words.items[0];
    if (!ipc_any_log_level(&caller, &level, &level))
        return false;
    if (self->json)
        command_print_message(self, schema_log_level(), &level);
    else
        puts(level.level);
    return true;
}

const struct command command_debug_log_level = {
    .name = "debug log-level",
    .arguments = "SERVICE [LEVEL]",
    .summary = "Show or change how much a running service logs",
    .details = "LEVEL is error, warn, info or debug. It holds until the service starts again.",
    .least = 1,
    .most = 2,
    .offer = OFFER_SERVICES,
    .run = run_log_level,
};
