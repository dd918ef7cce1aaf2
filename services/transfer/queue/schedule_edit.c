#include "services/transfer/queue/schedule_edit.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/config/config_edit.h"
#include "proto/card.h"

struct task {
    struct context *ctx;
    struct call *call;
};

struct lines {
    const struct msg_job_setting *items;
    size_t count;
};

/* Steps to the next line with that key; false at the end. */
static bool seek(struct lines lines, const char *key, size_t *place)
{
    while (*place < lines.count && strcasecmp(lines.items[*place].key, key) != 0)
        ++*place;
    return *place < lines.count;
}

static bool key_is_alike(struct lines a, struct lines b, const char *key)
{
    for (size_t i = 0, j = 0;; i++, j++) {
        bool in_a = seek(a, key, &i), in_b = seek(b, key, &j);
        if (!in_a || !in_b)
            return in_a == in_b;
        if (strcmp(a.items[i].value, b.items[j].value) != 0)
            return false;
    }
}

/* The first filter that matches decides, so they are rewritten together or not at all. */
static bool is_filter(const char *key)
{
    return strncasecmp(key, "include", 7) == 0 || strncasecmp(key, "exclude", 7) == 0;
}

static bool filters_are_alike(struct lines a, struct lines b)
{
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < a.count && !is_filter(a.items[i].key))
            i++;
        while (j < b.count && !is_filter(b.items[j].key))
            j++;
        if (i == a.count || j == b.count)
            return i == a.count && j == b.count;
        if (strcasecmp(a.items[i].key, b.items[j].key) != 0 ||
            strcmp(a.items[i].value, b.items[j].value) != 0)
            return false;
    }
}

static bool stays(struct lines old, struct lines new, const char *key)
{
    return is_filter(key) ? filters_are_alike(old, new) : key_is_alike(old, new, key);
}

/* Every service can make this call, so it must not be a way to run a program. */
static bool check_key(const char *key, struct error *error)
{
    if (!*key || key[strspn(key, "abcdefghijklmnopqrstuvwxyz_-")])
        return error_set(error, FAULT_USAGE, "'%s' is not a key of a [job]", key);
    return !jobconfig_is_command(key) ||
           error_set(error, FAULT_USAGE,
                     "%s runs a command, so it can be set only in the config file", key);
}

/* A line that stays keeps its place and its comment. */
static bool change(struct config_edit *edit, const char *title, struct lines old, struct lines new,
                   struct error *error)
{
    for (size_t i = 0; i < old.count; i++) {
        if (!stays(old, new, old.items[i].key))
            config_edit_remove(edit, title, old.items[i].key);
    }
    for (size_t i = 0; i < new.count; i++) {
        const struct msg_job_setting *line = &new.items[i];
        if (!stays(old, new, line->key) &&
            (!check_key(line->key, error) ||
             !config_edit_add(edit, title, line->key, line->value, error)))
            return false;
    }
    return true;
}

static bool edit_file(const struct home *home, const struct msg_schedule_edit *request,
                      struct arena *arena, struct error *error)
{
    struct config_edit edit;
    const char *title = arena_format(arena, "job %s", request->name);
    bool ok = config_edit_open(&edit, home, error) && card_check_name(request->name, error);
    const struct jobconfig *job = ok ? jobconfig_find(&edit.config->jobs, request->name) : NULL;
    struct lines old = {job ? job->settings : NULL, job ? job->setting_count : 0};
    struct lines new = {request->settings.items, request->settings.count};
    if (ok && new.count)
        ok = change(&edit, title, old, new, error);
    else if (ok && !config_edit_remove(&edit, title, NULL))
        ok = error_set(error, FAULT_USAGE, "the config has no [%s]", title);
    ok = ok && config_edit_save(&edit, error);
    config_edit_close(&edit);
    return ok;
}

static void run(void *context)
{
    struct task *task = context;
    struct error error;
    struct ipc_caller caller = {task->ctx->ipc, call_arena(task->call), &error,
                                .service = "transfer"};
    if (edit_file(task->ctx->home, call_request(task->call), caller.arena, &error) &&
        ipc_any_reload(&caller, NULL, NULL))
        call_reply(task->call, NULL);
    else
        call_fail(task->call, &error);
    free(task);
}

void schedule_edit_start(struct context *ctx, struct call *call)
{
    struct error error;
    struct task *task = memory_zeroed(sizeof *task);
    *task = (struct task){ctx, call};
    if (context_spawn(ctx, "task", run, task, &error))
        return;
    call_fail(call, &error);
    free(task);
}
