/* Shows the config's jobs, for `jobs`, `status` and `doctor`. */
#pragma once

#include "cli/command.h"

/* All empty if transfer does not answer. `caller->ipc` may be NULL. */
struct msg_schedules schedules_fetch(const struct ipc_caller *caller);
/* A table, after an empty line, and then each failure; nothing if there is nothing to say. */
void schedules_print(const struct msg_schedules *view, struct arena *arena);
/* Sets "schedules" and "store_problem" in the object. */
void schedules_add_json(json_t *object, const struct msg_schedules *view);
/* "5 min 3 s ago", "in 2 h 5 min", or "never" for 0. */
const char *schedules_when(int64_t when, struct arena *arena);
