/* How a back end makes a child end with its parent. Only spawn.c calls these. */
#pragma once

#include <stdbool.h>

#define SPAWN_LIFELINE_FD 4

/* In the parent. `*lifeline` is what the child must have as SPAWN_LIFELINE_FD, or -1. */
bool spawn_binding_prepare(int *lifeline);
/* In the child, before the exec. It also leaves the parent's terminal. */
bool spawn_binding_enter(void);
/* In the new program. */
bool spawn_binding_resume(void);
