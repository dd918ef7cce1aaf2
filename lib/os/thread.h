/* Threads, and waits on the clock of lib/base/clock.h. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdint.h>

#include "lib/base/error.h"

/* With `thread` NULL it is detached. `name` (15 bytes at most) shows in top and gdb. */
bool thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                  struct error *error);
void thread_set_name(const char *name);
/* SIGINT, SIGTERM, SIGHUP and SIGCHLD, which a thread that is started here never takes. */
sigset_t thread_blocked_signals(void);

void thread_cond_init(pthread_cond_t *cond);
/* For a condition made by thread_cond_init. False when the time ran out. */
bool thread_cond_wait_ms(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t ms);
