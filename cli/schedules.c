#include "cli/schedules.h"

#include <time.h>

#include "cli/table.h"
#include "lib/base/text.h"
#include "lib/daemon/stack.h"
#include "proto/jsonform.h"

struct msg_schedules schedules_fetch(const struct ipc_caller *caller)
{
    struct msg_schedules view;
    struct error ignored;
    struct ipc_caller brief = {caller->ipc, caller->arena, &ignored, .timeout_ms = STACK_PING_MS};
    if (!caller->ipc || !ipc_transfer_schedules(&brief, NULL, &view))
        schema_clear(schema_schedules(), &view);
    return view;
}

const char *schedules_when(int64_t when, struct arena *arena)
{
    double ahead = (double)when - (double)time(NULL);
    if (!when || !ahead)
        return when ? "now" : "never";
    return ahead > 0 ? arena_format(arena, "in %s", text_duration(ahead).text)
                     : arena_format(arena, "%s ago", text_duration(-ahead).text);
}

static const char *next_run(const struct msg_schedule *schedule, struct arena *arena)
{
    if (!schedule->next_run)
        return schedule->watched ? "on a change" : "-";
    const char *when = schedules_when(schedule->next_run, arena);
    return schedule->watched ? arena_format(arena, "on a change, or %s", when) : when;
}

static void print_trouble(const struct msg_schedule *schedule, struct arena *arena)
{
    const struct msg_schedule_record *record = &schedule->record;
    if (record->failures)
        printf("%s failed %s: %s\n", schedule->name, schedules_when(record->last_failure, arena),
               text_printable(arena, record->reason));
    if (*schedule->warning)
        printf("%s: %s\n", schedule->name, text_printable(arena, schedule->warning));
}

void schedules_print(const struct msg_schedules *view, struct arena *arena)
{
    const struct msg_schedule *items = view->schedules.items;
    struct table table = {.arena = arena};
    table_add(&table, "NAME", "STATE", "LAST RUN", "LAST SUCCESS", "NEXT RUN");
    for (size_t i = 0; i < view->schedules.count; i++) {
        const struct msg_schedule_record *record = &items[i].record;
        table_add(&table, items[i].name, items[i].state,
                  record->failures       ? "FAILED"
                  : record->last_success ? "done"
                                         : "-",
                  schedules_when(record->last_success, arena), next_run(&items[i], arena));
    }
    if (view->schedules.count) {
        putchar('\n');
        table_print(&table, stdout);
    }
    for (size_t i = 0; i < view->schedules.count; i++)
        print_trouble(&items[i], arena);
    if (*view->store_problem)
        printf("\nJobs are not being stored: %s\n", text_printable(arena, view->store_problem));
}

void schedules_add_json(json_t *object, const struct msg_schedules *view)
{
    json_object_update_new(object, jsonform_encode(schema_schedules(), view, false));
}
