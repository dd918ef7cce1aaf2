/* `trash ls`, `trash restore` and `trash empty`. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/command.h"
#include "cli/table.h"
#include "cli/units.h"
#include "lib/base/text.h"
#include "proto/jsonform.h"

#define LIST_MS 60000
#define CHANGE_MS 3600000 /* a million files on a slow disk */

/* `./PATH` and `../PATH`. Only its leading dots are resolved, as the rest may be in the trash. */
static bool read_local_path(struct invocation *self, struct msg_trash_query *query)
{
    char real[PATH_MAX];
    size_t length = 0;
    for (size_t dots; (dots = strspn(query->path + length, ".")) && dots <= 2 &&
                      strchr("/", query->path[length + dots]);)
        length += dots + strspn(query->path + length + dots, "/");
    if (!length)
        return true;
    if (!realpath(arena_copy(&self->arena, query->path, length), real))
        return error_system(&self->error, "cannot find the working folder");
    query->path = arena_format(&self->arena, "%s/%s", real, query->path + length);
    return true;
}

static bool read_query(struct invocation *self, const char *id, struct msg_trash_query *query)
{
    *query = (struct msg_trash_query){.path = self->arguments.count ? self->arguments.items[0] : "",
                                      .id = id};
    if (*query->path == '.' && !read_local_path(self, query))
        return false;
    if (strlen(query->path) > (size_t)2 * LIMIT_PATH)
        return error_set(&self->error, FAULT_USAGE, "the path is too long");
    return !id || (strlen(id) <= LIMIT_WORD && text_number(id, 0, UINT64_MAX, &(uint64_t){0})) ||
           error_set(&self->error, FAULT_USAGE, "'%.100s' is not an ID from `fourwire trash ls`",
                     id);
}

static struct text_short local_time(uint64_t seconds)
{
    struct text_short out = {"?"};
    struct tm parts;
    if (localtime_r(&(time_t){(time_t)seconds}, &parts))
        strftime(out.text, sizeof out.text, "%Y-%m-%d %H:%M:%S", &parts);
    return out;
}

static bool run_ls(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_trash_query query;
    struct msg_trash_versions page;
    if (!read_query(self, NULL, &query) || !command_caller(self, &caller))
        return false;
    caller.timeout_ms = LIST_MS;
    struct table table = {.arena = &self->arena, .right = 1U << 3};
    table_add(&table, "ID", "REPLACED", "BY", "SIZE", "PATH");
    uint64_t files = 0, bytes = 0;
    do {
        if (!ipc_transfer_trash_list(&caller, &query, &page))
            return false;
        for (size_t i = 0; i < page.versions.count; i++, files++) {
            const struct msg_trash_version *version = &page.versions.items[i];
            if (self->json)
                command_print_message(self, schema_trash_version(), version);
            else
                table_add(&table, version->id, local_time(version->replaced).text, version->peer,
                          text_bytes(version->size).text, version->path);
            bytes += version->size;
        }
        query.from = page.from;
        query.skip = page.skip;
    } while (page.from);
    if (!self->json && files) {
        table_print(&table, stdout);
        printf("%s (%s). `fourwire trash restore PATH` puts the newest back.\n",
               units_count(&self->arena, files, "version"), text_bytes(bytes).text);
    }
    if (page.stalled.count)
        return error_fail(&self->error, CAUSE_TIMED_OUT,
                          "the trash in %s does not answer, and is not listed",
                          page.stalled.items[0]);
    if (self->json)
        command_print_json(self, json_pack("{sb sI sI}", "ok", true, "files", (json_int_t)files,
                                           "bytes", (json_int_t)bytes));
    else if (!files)
        puts(*query.path ? "The trash has nothing from there." : "The trash is empty.");
    return true;
}

static void print_outcome(struct invocation *self, const struct schema *schema, const void *message)
{
    json_t *json = jsonform_encode(schema, message, false);
    json_object_set_new(json, "ok", json_true());
    command_print_json(self, json);
}

static bool run_restore(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_trash_query query;
    struct msg_trash_restored restored;
    if (!read_query(self, command_value(self, "id"), &query) || !command_caller(self, &caller))
        return false;
    caller.timeout_ms = CHANGE_MS;
    if (!ipc_transfer_trash_restore(&caller, &query, &restored))
        return false;
    if (self->json) {
        print_outcome(self, schema_trash_restored(), &restored);
        return true;
    }
    if (restored.files == 1)
        printf("Restored %s as it was before %s.\n",
               text_printable(&self->arena, restored.first.path),
               local_time(restored.first.replaced).text);
    else
        printf("Restored %s.\n", units_count(&self->arena, restored.files, "file"));
    if (restored.displaced)
        puts("What was there is now in the trash.");
    return true;
}

static bool run_empty(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_trash_emptied emptied;
    if (!command_caller(self, &caller))
        return false;
    caller.timeout_ms = CHANGE_MS;
    if (!ipc_transfer_trash_empty(&caller, NULL, &emptied))
        return false;
    if (self->json)
        print_outcome(self, schema_trash_emptied(), &emptied);
    else
        printf("Removed %s (%s).\n", units_count(&self->arena, emptied.files, "version"),
               text_bytes(emptied.bytes).text);
    return true;
}

const struct command command_trash_ls = {
    .name = "trash ls",
    .arguments = "[PATH]",
    .summary = "Show what jobs have replaced or removed on this node",
    .details = "When a job replaces or removes a file, the old version is kept for the time that "
               "keep_trash in the config gives, or until its space is needed; a mirror's for 7 "
               "days in any case. PATH is `inbox` or a share's name, with any file or folder in "
               "it, or a local path that begins with / or ./",
    .examples = "fourwire trash ls\nfourwire trash ls inbox/db",
    .most = 1,
    .run = run_ls,
};

const struct command command_trash_restore = {
    .name = "trash restore",
    .arguments = "PATH",
    .summary = "Put an earlier version back",
    .details = "PATH is as `fourwire trash ls` shows it; a folder means each file beneath it. What "
               "has the name now goes to the trash, so nothing is lost.",
    .examples = "fourwire trash restore inbox/db\n"
                "fourwire trash restore footage/june/cut.xml --id 1750000000123456",
    .least = 1,
    .most = 1,
    .options =
        (const struct command_option[]){
            {.name = "id", .value = "ID", .help = "Restore that version, not the newest"}, {0}},
    .run = run_restore,
};

const struct command command_trash_empty = {
    .name = "trash empty",
    .summary = "Delete every version in the trash, for good",
    .run = run_empty,
};
