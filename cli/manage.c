/* `mkdir`, `mv`, `rm` and `df`: a peer's shares, managed from here. */
#include <string.h>

#include "cli/location.h"
#include "cli/table.h"
#include "cli/units.h"
#include "lib/base/text.h"
#include "proto/jsonform.h"

#define ANSWER_MS (LIMIT_MANAGE_MS + 60000)

static bool read_place(struct invocation *self, const char *typed, const char **peer,
                       const char **path)
{
    return location_split(typed, peer, path, &self->arena, &self->error) &&
           location_peer(self, *peer, peer) &&
           (**path || error_set(&self->error, FAULT_USAGE,
                                "name a place in a share, as %s:SHARE/PATH; `fourwire ls %s:` "
                                "lists the shares",
                                *peer, *peer));
}

static bool ask(struct invocation *self, const struct msg_share_operation *operation,
                struct msg_share_result *result)
{
    struct ipc_caller caller;
    if (!command_caller(self, &caller))
        return false;
    caller.timeout_ms = ANSWER_MS;
    return ipc_transfer_manage(&caller, operation, result);
}

static void tell(struct invocation *self, const struct msg_share_operation *operation,
                 const struct msg_share_result *result)
{
    if (self->json) {
        command_print_json(self,
                           json_pack("{ss ss so so* sI}", "event", operation->verb, "peer",
                                     operation->peer, "path", jsonform_string(result->path), "from",
                                     operation->to ? jsonform_string(operation->path) : NULL,
                                     "files", (json_int_t)result->files));
    } else if (result->files) {
        printf("Moved %s to the trash on %s; `fourwire trash restore %s` there undoes it.\n",
               units_count(&self->arena, result->files, "file"), operation->peer,
               text_printable(&self->arena, result->path));
    }
}

/* Does it to each of the first `count` arguments, once all are known to be well formed. */
static bool run_each(struct invocation *self, struct msg_share_operation model, size_t count)
{
    struct msg_share_operation *operations = arena_alloc(&self->arena, count * sizeof model);
    for (size_t i = 0; i < count; i++) {
        operations[i] = model;
        if (!read_place(self, self->arguments.items[i], &operations[i].peer, &operations[i].path))
            return false;
        if (model.peer && strcmp(model.peer, operations[i].peer) != 0)
            return error_set(&self->error, FAULT_USAGE,
                             "mv stays on one peer; to copy from %s to %s, use `fourwire send`",
                             operations[i].peer, model.peer);
    }
    for (size_t i = 0; i < count; i++) {
        struct msg_share_result result;
        self->failed_path = self->arguments.items[i];
        if (!ask(self, &operations[i], &result))
            return false;
        tell(self, &operations[i], &result);
    }
    if (self->json)
        command_print_json(self, json_pack("{sb}", "ok", true));
    return true;
}

static bool run_mkdir(struct invocation *self)
{
    for (size_t i = 0; i < self->arguments.count; i++) {
        if (!location_check_visible(self->arguments.items[i], "the folder", &self->error))
            return false;
    }
    return run_each(self, (struct msg_share_operation){.verb = "mkdir"}, self->arguments.count);
}

static bool run_mv(struct invocation *self)
{
    struct msg_share_operation model = {.verb = "mv"};
    size_t sources = self->arguments.count - 1;
    if (!read_place(self, self->arguments.items[sources], &model.peer, &model.to) ||
        !location_check_visible(model.to, "the destination", &self->error))
        return false;
    if (sources > 1)
        model.to = arena_format(&self->arena, "%s/", model.to);
    return run_each(self, model, sources);
}

static bool run_rm(struct invocation *self)
{
    struct msg_share_operation model = {.verb = "rm", .recursive = command_flag(self, "recursive")};
    return run_each(self, model, self->arguments.count);
}

static void print_spaces(struct invocation *self, const struct msg_share_result *result)
{
    struct table table = {.arena = &self->arena, .right = 7U << 1};
    table_add(&table, "SHARE", "SIZE", "USED", "FREE", "ACCESS");
    for (size_t i = 0; i < result->spaces.count; i++) {
        const struct msg_share_space *space = &result->spaces.items[i];
        if (*space->problem)
            table_add(&table, space->share, "-", "-", "-", space->problem);
        else
            table_add(&table, space->share, text_bytes(space->size).text,
                      text_bytes(space->used).text, text_bytes(space->free).text,
                      space->writable ? "read, write" : "read");
    }
    table_print(&table, stdout);
}

static bool run_df(struct invocation *self)
{
    const char *typed = self->arguments.items[0];
    struct msg_share_operation operation = {.verb = "df", .peer = typed};
    struct msg_share_result result;
    if ((strchr(typed, ':') &&
         !location_split(typed, &operation.peer, &operation.path, &self->arena, &self->error)) ||
        !location_peer(self, operation.peer, &operation.peer) || !ask(self, &operation, &result))
        return false;
    if (self->json) {
        json_t *json = jsonform_encode(schema_share_result(), &result, false);
        command_print_json(
            self, json_pack("{sb sO}", "ok", true, "shares", json_object_get(json, "spaces")));
        json_decref(json);
    } else if (result.spaces.count) {
        print_spaces(self, &result);
    } else {
        command_warn("%s shares nothing with this node; `fourwire share add` there does",
                     operation.peer);
    }
    return true;
}

const struct command command_mkdir = {
    .name = "mkdir",
    .arguments = "PEER:SHARE/PATH...",
    .summary = "Make folders in a peer's share",
    .details = "Missing folders above it are made too, and one that is there is no error.",
    .examples = "fourwire mkdir nas:footage/2026/june",
    .least = 1,
    .most = COMMAND_ANY,
    .offer = OFFER_REMOTES,
    .options =
        (const struct command_option[]){
            {.name = "parents", .letter = 'p', .help = "Changes nothing: this is always so"}, {0}},
    .run = run_mkdir,
};

const struct command command_mv = {
    .name = "mv",
    .arguments = "PEER:SHARE/PATH... PEER:SHARE/PATH",
    .summary = "Rename or move files and folders on a peer",
    .details = "If the last path is a folder, the others move into it. Nothing is ever replaced. "
               "Both places must be in writable shares, on one volume.",
    .examples = "fourwire mv nas:footage/take1.mov nas:footage/opening.mov\n"
                "fourwire mv nas:footage/june nas:footage/2026",
    .least = 2,
    .most = COMMAND_ANY,
    .offer = OFFER_REMOTES,
    .run = run_mv,
};

const struct command command_rm = {
    .name = "rm",
    .arguments = "PEER:SHARE/PATH...",
    .summary = "Move files in a peer's share to its trash",
    .details = "`fourwire trash restore` on the peer puts them back.",
    .examples = "fourwire rm nas:footage/take1.mov\nfourwire rm -r nas:footage/proxies",
    .least = 1,
    .most = COMMAND_ANY,
    .offer = OFFER_REMOTES,
    .options =
        (const struct command_option[]){
            {.name = "recursive", .letter = 'r', .help = "Remove folders, with all that they hold"},
            {0}},
    .run = run_rm,
};

const struct command command_df = {
    .name = "df",
    .arguments = "PEER:[SHARE/PATH]",
    .summary = "Show the space in a peer's shares",
    .examples = "fourwire df nas:",
    .least = 1,
    .most = 1,
    .offer = OFFER_REMOTES,
    .run = run_df,
};
