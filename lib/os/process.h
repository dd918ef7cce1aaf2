/* What the daemon skeleton and the threads need from the system. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

void process_name_thread(const char *name);
/* The usual 1,024 descriptors are too few for many streams, or for asking many peers at once. */
void process_raise_file_limit(void);
char **process_environment(void);
/* Random bytes fit for keys. */
void process_random(void *out, size_t size);

/* Blocks SIGINT, SIGTERM, SIGHUP and SIGCHLD and returns a descriptor that is readable when one is
 * pending, or -1. Call it before the first thread starts. */
int process_signals_open(void);
/* The next pending signal, or 0. */
int process_signals_next(int fd);

/* A bell is a descriptor that is readable from when it is rung until it is cleared. */
int wakeup_open(void);
void wakeup_signal(int wakeup);
void wakeup_clear(int wakeup);

/* A lock that lasts as long as the open file. Neither call waits. */
bool process_lock_take(int fd);

/* A path to `name` in an open folder that is short enough for a Unix socket, however long the
 * folder's own path is. */
void process_short_path(char *out, size_t size, int folder, const char *name);
