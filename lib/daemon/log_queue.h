/* Keeps a service running when its standard error blocks or fails: a stopped supervisor, a paused
 * terminal, a full disk. A thread writes the lines. Those that cannot be queued or written are
 * dropped, and a later line says how many. A process has one queue; any thread may use it. */
#pragma once

#include "lib/base/error.h"

#define LOG_QUEUE_BYTES (64 << 10)

/* Lines that are added before this wait in the queue. */
bool log_queue_start(struct error *error);
/* `line` ends with its newline. While standard error keeps up, it is written on return. */
void log_queue_add(const char *line);
/* Before the process exits: waits up to half a second for the queue to empty. */
void log_queue_flush(void);
