/* The stack's log: every service's lines in the order they came, in the state folder. When the file
 * is full it replaces the older one. */
#pragma once

#include <stddef.h>

#include "lib/config/home.h"

#define LOGS_NAME "fourwire.log"
#define LOGS_OLDER_NAME "fourwire.log.1"
#define LOGS_MAX_BYTES (2 << 20)

struct logs {
    const struct home *home;
    bool echo; /* copy each line to standard error; else the file becomes standard error */
    int fd;
    size_t size;
    size_t dropped; /* lines, since the last that was written */
};

bool logs_open(struct logs *log, const struct home *home, bool echo, struct error *error);
void logs_close(struct logs *log);
/* `line` ends with its newline. A line that cannot be written is dropped and counted. */
void logs_add(struct logs *log, const char *line);
/* Whether a line is a log line of that service. */
bool logs_is_from(const char *line, const char *service);
