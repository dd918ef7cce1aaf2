/* Prints docs/internals/messages.md from the tables that the codecs use. */
#include <inttypes.h>

#include "cli/command.h"

static const char introduction[] =
    "# Messages\n\n"
    "Generated from `proto/messages/*.def` by `make docs/internals/messages.md`.\n\n"
    "Calls and events cross ZeroMQ as msgpack maps inside an [envelope](#envelope). Control\n"
    "requests to a peer are JSON; frames, tickets, journals and beacons use the packed form of\n"
    "`proto/packed.h`. An absent field is zero or empty and an unknown one is ignored, so a "
    "message\n"
    "may gain fields at its end. A `path` is any bytes but NUL; a `secret` is hidden from\n"
    "`fourwire debug tap`.\n";

static void print_link(const struct schema *schema)
{
    printf("[%s](#%s)", schema->name, schema->name);
}

static void print_cell(const char *text)
{
    for (; *text; text++)
        printf("%s%c", *text == '|' ? "\\" : "", *text);
}

static void end_row(const char *doc)
{
    printf(" | ");
    print_cell(doc);
    printf(" |\n");
}

static void print_calls(void)
{
    printf("\n## Calls\n\n| service | method | request | reply | does |\n|---|---|---|---|---|\n");
    for (const struct method *const *method = schema_methods; *method; method++) {
        const char *service = (*method)->service;
        printf("| %s | `%s` | ", *service == '*' ? "any" : service, (*method)->name);
        print_link((*method)->request());
        printf(" | ");
        print_link((*method)->reply());
        end_row((*method)->doc);
    }
}

static void print_events(void)
{
    printf("\n## Events\n\n| service | event | body | when |\n|---|---|---|---|\n");
    for (const struct event *const *event = schema_events; *event; event++) {
        printf("| %s | `%s` | ", (*event)->service, (*event)->name);
        print_link((*event)->body());
        end_row((*event)->doc);
    }
}

static void print_type(const struct field *field)
{
    static const char *const names[] = {
        [FIELD_BOOL] = "bool", [FIELD_UINT] = "uint", [FIELD_INT] = "int",
        [FIELD_REAL] = "real", [FIELD_TEXT] = "text", [FIELD_SECRET] = "secret",
        [FIELD_PATH] = "path", [FIELD_BLOB] = "blob", [FIELD_DIGEST] = "digest"};
    if (field->most)
        printf("up to %zu of ", field->most);
    if (field->type == FIELD_ONE)
        print_link(field->schema());
    else
        printf("%s", names[field->type]);
    if (field->limit && field->limit < LIMIT_NUMBER)
        printf(" ≤ %" PRIu64 "%s", field->limit, field->type == FIELD_UINT ? "" : " bytes");
}

static void print_message(const struct schema *schema)
{
    printf("\n### %s\n\n%s\n", schema->name, schema->doc);
    if (schema->fields->name)
        printf("\n| field | type | meaning |\n|---|---|---|\n");
    for (const struct field *field = schema->fields; field->name; field++) {
        printf("| `%s` | ", field->name);
        print_type(field);
        end_row(field->doc);
    }
}

static bool run(struct invocation *self)
{
    if (self->json)
        return error_set(&self->error, FAULT_USAGE,
                         "the page is Markdown; `fourwire debug call --json` lists the methods");
    fputs(introduction, stdout);
    print_calls();
    print_events();
    printf("\n## Bodies\n");
    for (size_t i = 0; schema_messages[i]; i++)
        print_message(schema_messages[i]());
    return true;
}

const struct command command_debug_messages = {
    .name = "debug messages",
    .summary = "Print the reference of every call, event and message",
    .run = run,
};
