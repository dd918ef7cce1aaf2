/* Starting other programs, and waiting for their end. On failure errno says why. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

/* The absolute path of the running program. */
bool spawn_own_path(char out[PATH_MAX]);
/* The path of the program `name` in the folder of the running one. */
bool spawn_sibling(const char *name, char out[PATH_MAX]);

/* Runs argv[0] with `output` as its standard output and error, `extra` as descriptor 3, and no
 * others but the back end's own. It has no blocked signals and no controlling terminal. Returns its
 * process, or -1. For the main thread. */
pid_t spawn_bound(char *const argv[], char *const environment[], int output, int extra);

/* For such a program, first thing. Given its parent's process id in the variable, it is killed when
 * the parent ends, even if it hangs or is stopped; or now, if the parent has already gone. */
#define SPAWN_PARENT_VARIABLE "FOURWIRE_PARENT"
void spawn_die_with_parent(void);

/* Detaches this process from its caller: a new session in /, with /dev/null for the standard
 * descriptors, `extra` as descriptor 3, and no others. */
bool spawn_detach(int extra);

/* Waits until a process, which need not be a child, has ended or the time is up. */
void spawn_await_exit(pid_t pid, int timeout_ms);
