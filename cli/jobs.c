/* `jobs`, `partials` and `ticket`: what transfer holds. */
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "cli/location.h"
#include "cli/progress.h"
#include "cli/schedules.h"
#include "cli/summary.h"
#include "cli/table.h"
#include "cli/units.h"
#include "lib/base/text.h"
#include "proto/job.h"
#include "proto/jsonform.h"

#define SLOW_CALL_MS 45000 /* for a call that waits for a peer or a disk */

static const char *amount_done(const struct msg_job *job, struct arena *arena)
{
    /* The bytes of a file that failed need no more sending, and so count as done. */
    if (job->ended && job->failed)
        return arena_format(arena, "%" PRIu64 " failed", job->failed);
    if (!job->counted || !job->bytes || (job->fault && job->bytes_done >= job->bytes))
        return arena_text(arena, text_bytes(job->bytes_done).text);
    return arena_format(arena, "%d%% of %s", (int)(100 * progress_share(job)),
                        text_bytes(job->bytes).text);
}

static const char *ended_at(const struct msg_job *job, struct arena *arena)
{
    char text[32];
    struct tm local;
    bool known = job->ended_at && localtime_r(&(time_t){(time_t)job->ended_at}, &local) &&
                 strftime(text, sizeof text, "%Y-%m-%d %H:%M", &local);
    return known ? arena_text(arena, text) : "-";
}

static void add_job(struct table *table, const struct msg_job *job, bool with_time)
{
    struct arena *arena = table->arena;
    const char *wires = progress_wires(job, arena);
    if (!*wires && job->ended && job->routes.count)
        wires = job->routes.items[job->routes.count - 1].link;
    uint64_t rate = job->seconds > 0 ? (uint64_t)((double)job->wire_bytes / job->seconds) : 0;
    const char *what = *job->what ? job->what : "-";
    const char *direction = strcmp(job->direction, "out") == 0 ? "to" : "from";
    what = *job->name ? arena_format(arena, "[%s] %s", job->name, what) : what;
    what = *job->reason ? arena_format(arena, "%s (%s)", what, job->reason) : what;
    enum action action = job_action(job->action);
    const char *peer = *job->peer ? job->peer : "a local folder";
    table_add(table, job->id, job->action,
              action == ACTION_OFFLOAD
                  ? "-"
                  : arena_format(arena, "%s %s", action == ACTION_VERIFY ? "on" : direction, peer),
              job->state, amount_done(job, arena),
              arena_format(arena, "%s/s", text_bytes(rate).text), *wires ? wires : "-",
              with_time ? ended_at(job, arena) : what, with_time ? what : NULL);
}

static void print_jobs_json(struct invocation *self, const struct msg_jobs *view,
                            const struct msg_schedules *schedules)
{
    json_t *json = jsonform_encode(schema_jobs(), view, false);
    for (size_t i = 0; i < view->jobs.count; i++)
        json_array_set_new(json_object_get(json, "jobs"), i,
                           summary_job_json(&view->jobs.items[i]));
    schedules_add_json(json, schedules);
    command_print_json(self, json);
}

static bool is_among(const struct msg_job *job, const struct msg_job *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(job->id, items[i].id) == 0 && strcmp(job->direction, items[i].direction) == 0)
            return true;
    }
    return false;
}

/* Leaves those that have not ended. With `all`, the others follow, oldest first. Transfer's own
 * memory of those serves if the store fails. */
static void choose_jobs(const struct ipc_caller *caller, struct msg_jobs *view, bool all)
{
    struct msg_history history = {0};
    if (all && !ipc_transfer_history(caller, NULL, &history))
        history.jobs.count = 0;
    struct msg_job *items =
        arena_alloc(caller->arena, (view->jobs.count + history.jobs.count) * sizeof *items);
    size_t count = 0;
    for (size_t i = 0; i < view->jobs.count; i++) {
        if (!view->jobs.items[i].ended)
            items[count++] = view->jobs.items[i];
    }
    for (size_t i = history.jobs.count, running = count; i--;) {
        if (!is_among(&history.jobs.items[i], items, running))
            items[count++] = history.jobs.items[i];
    }
    for (size_t i = 0; all && i < view->jobs.count; i++) {
        if (!is_among(&view->jobs.items[i], items, count))
            items[count++] = view->jobs.items[i];
    }
    view->jobs.items = items;
    view->jobs.count = count;
}

static void print_jobs(const struct msg_jobs *view, bool all, struct arena *arena)
{
    struct table table = {.arena = arena, .right = 1U << 4 | 1U << 5};
    table_add(&table, "JOB", "ACTION", "PEER", "STATE", "DONE", "AVERAGE", "WIRE",
              all ? "ENDED" : "WHAT", all ? "WHAT" : NULL);
    for (size_t i = 0; i < view->jobs.count; i++)
        add_job(&table, &view->jobs.items[i], all);
    if (view->jobs.count)
        table_print(&table, stdout);
    else
        puts("No job is running.");
}

static bool run_jobs(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_jobs view;
    bool all = command_flag(self, "all");
    if (!command_caller(self, &caller) || !ipc_transfer_state(&caller, NULL, &view))
        return false;
    caller.timeout_ms = SLOW_CALL_MS;
    choose_jobs(&caller, &view, all);
    struct msg_schedules schedules = schedules_fetch(&caller);
    if (self->json) {
        print_jobs_json(self, &view, &schedules);
    } else {
        print_jobs(&view, all, &self->arena);
        schedules_print(&schedules, &self->arena);
    }
    return true;
}

static void print_partials(const struct msg_partials *found, bool cleared, struct arena *arena)
{
    struct table table = {.arena = arena, .right = 1U << 0 | 1U << 1};
    uint64_t total = 0;
    table_add(&table, "HAVE", "OF", "FROM", "AGE", "EXPIRES", "PATH");
    for (size_t i = 0; i < found->partials.count; i++) {
        const struct msg_partial *partial = &found->partials.items[i];
        table_add(&table, text_bytes(partial->have).text, text_bytes(partial->size).text,
                  partial->peer, text_duration((double)partial->age).text,
                  cleared
                      ? "now"
                      : arena_format(arena, "in %s", text_duration((double)partial->expires).text),
                  partial->path);
        total += partial->have;
    }
    table_print(&table, stdout);
    const char *count = units_count(arena, found->partials.count, "partial file");
    if (cleared)
        printf("Removed %s (%s).\n", count, text_bytes(total).text);
    else
        printf("%s (%s). Run the interrupted command again to resume, or add --clear to delete "
               "what has arrived.\n",
               count, text_bytes(total).text);
}

static bool run_partials(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_partials_query query = {.clear = command_flag(self, "clear")};
    struct msg_partials found;
    if (!command_caller(self, &caller))
        return false;
    caller.timeout_ms = SLOW_CALL_MS;
    if (!ipc_transfer_partials(&caller, &query, &found))
        return false;
    struct msg_share_problems shares = {0};
    ipc_transfer_shares(&caller, NULL, &shares);
    for (size_t i = 0; i < shares.problems.count; i++)
        command_warn("warning: %s", shares.problems.items[i]);
    if (self->json)
        command_print_message(self, schema_partials(), &found);
    else if (found.partials.count)
        print_partials(&found, query.clear, &self->arena);
    else
        puts("No partial files.");
    return true;
}

static bool run_ticket(struct invocation *self)
{
    struct ipc_caller caller;
    struct msg_peer_name name;
    struct msg_ticket_text ticket;
    if (!command_caller(self, &caller) ||
        !location_peer(self, self->arguments.items[0], &name.peer))
        return false;
    caller.timeout_ms = SLOW_CALL_MS;
    if (!ipc_transfer_ticket(&caller, &name, &ticket))
        return false;
    if (self->json)
        command_print_message(self, schema_ticket_text(), &ticket);
    else
        puts(text_printable(&self->arena, ticket.ticket));
    return true;
}

const struct command command_jobs = {
    .name = "jobs",
    .summary = "Show the running, stored and scheduled jobs",
    .options =
        (const struct command_option[]){
            {.name = "all",
             .letter = 'a',
             .help = "Also show those that ended, before a restart too"},
            {0}},
    .run = run_jobs,
};

const struct command command_partials = {
    .name = "partials",
    .summary = "Show what interrupted jobs left on this node",
    .details = "A partial file lets a job resume. It is removed when it has not grown for the time "
               "that keep_partials in the config gives.",
    .options =
        (const struct command_option[]){
            {.name = "clear", .help = "Remove them now, except those being written"}, {0}},
    .run = run_partials,
};

const struct command command_ticket = {
    .name = "ticket",
    .arguments = "PEER",
    .summary = "Print a ticket for a peer's HTTP interface",
    .details = "Until it expires, whoever holds the ticket can write to that peer's inbox and read "
               "its shares as this node can.",
    .examples = "curl -k -T notes.txt -H \"Authorization: Bearer $(fourwire ticket nas)\" \\\n"
                "  https://192.168.1.20:5201/v1/files/inbox/notes.txt",
    .least = 1,
    .most = 1,
    .offer = OFFER_PEERS,
    .run = run_ticket,
};
