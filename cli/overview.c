#include "cli/overview.h"

#include <unistd.h>

#include "cli/schedules.h"
#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "lib/node/peers.h"
#include "proto/jsonform.h"

#define NAMES_SHOWN 5

struct overview {
    struct arena *arena;
    const char *state, *text;
    json_t *next;
};

static void say(struct overview *overview, const char *sentence)
{
    overview->text = arena_format(overview->arena, "%s%s%s", overview->text,
                                  *overview->text ? " " : "", sentence);
}

static void suggest(struct overview *overview, const char *words, const char *purpose)
{
    json_array_append_new(
        overview->next,
        json_pack("{so ss}", "command",
                  jsonform_string(arena_format(overview->arena, "fourwire %s", words)), "purpose",
                  purpose));
}

static void suggest_pairing(struct overview *overview)
{
    suggest(overview, "invite", "on one machine: prints a line");
    suggest(overview, "join", "on the other: paste that line");
}

static void describe_peers(struct overview *overview, const struct peers *peers)
{
    struct arena *arena = overview->arena;
    const char *first = peers->items[0].name, *names = first;
    for (size_t i = 1; i < peers->count && i < NAMES_SHOWN; i++)
        names = arena_format(arena, "%s, %s", names, peers->items[i].name);
    if (peers->count > NAMES_SHOWN)
        names = arena_format(arena, "%s and %zu more", names, peers->count - NAMES_SHOWN);
    say(overview, arena_format(arena, "It is paired with %s.", names));
    suggest(overview, arena_format(arena, "send FILE %s:", first), "send something");
    suggest(overview, arena_format(arena, "ls %s:", first), "see what it shares");
    suggest(overview, "ui", "do it all in a browser");
}

static void describe_jobs(struct overview *overview, const struct ipc_caller *caller)
{
    struct msg_jobs jobs = {0};
    size_t unfinished = 0;
    ipc_transfer_state(caller, NULL, &jobs);
    for (size_t i = 0; i < jobs.jobs.count; i++)
        unfinished += !jobs.jobs.items[i].ended;
    if (unfinished) {
        say(overview, arena_format(overview->arena, "%zu %s under way.", unfinished,
                                   unfinished == 1 ? "job is" : "jobs are"));
        suggest(overview, "jobs", "see how far they are");
    }
    struct msg_schedules view = schedules_fetch(caller);
    for (size_t i = 0; i < view.schedules.count; i++) {
        if (view.schedules.items[i].record.failures) {
            say(overview, arena_format(overview->arena, "The job '%s' is failing.",
                                       view.schedules.items[i].name));
            suggest(overview, "status", "see why");
            break;
        }
    }
}

static void describe(struct overview *overview, struct invocation *self, const char *name,
                     const struct peers *peers)
{
    struct ipc_caller caller = {0};
    command_caller(self, &caller);
    caller.timeout_ms = STACK_PING_MS;
    struct msg_stack stack = stack_survey(&self->home, caller.ipc, NULL, &self->arena);
    bool down = stack_all_are(&stack, STACK_STOPPED), ready = stack_all_are(&stack, STACK_READY);
    overview->state = down ? "down" : ready ? "up" : "faulty";
    say(overview, arena_format(&self->arena, "This node, %s, is %s.", name,
                               down || ready ? overview->state : "up only in part"));
    if (down) {
        suggest(overview, "up --detach", "start it now");
        suggest(overview, "service install", "start it now, and at each login");
    } else if (!ready) {
        suggest(overview, "doctor", "find out what is wrong");
    } else {
        describe_jobs(overview, &caller);
    }
    if (!peers->count) {
        say(overview, "It has no peer yet.");
        suggest_pairing(overview);
    } else if (ready) {
        describe_peers(overview, peers);
    }
}

static void print(const struct overview *overview)
{
    printf("%s\n\n", text_printable(overview->arena, overview->text));
    for (size_t i = 0; i < json_array_size(overview->next); i++) {
        const json_t *step = json_array_get(overview->next, i);
        printf("  %-28s %s\n", json_string_value(json_object_get(step, "command")),
               json_string_value(json_object_get(step, "purpose")));
    }
}

bool overview_show(struct invocation *self)
{
    struct overview overview = {.arena = &self->arena, .state = "new", .text = ""};
    struct config *config = NULL;
    struct peers peers;
    if (access(home_file(self->home.data, HOME_KEY).path, F_OK) == 0 &&
        !(peers_load(&self->home, &peers, &self->arena, &self->error) &&
          (config = config_load(&self->home, &self->error))))
        return false;
    overview.next = json_array();
    if (config) {
        describe(&overview, self, config->name, &peers);
    } else {
        say(&overview, "Fourwire moves files between your machines. This one is not set up yet.");
        suggest_pairing(&overview);
    }
    suggest(&overview, "--help", "list every command");
    if (self->json)
        command_print_json(self, json_pack("{sb ss sO}", "ok", true, "state", overview.state,
                                           "next", overview.next));
    else
        print(&overview);
    json_decref(overview.next);
    config_release(config);
    return true;
}
