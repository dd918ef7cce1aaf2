/* The stack's log: every service's lines in the order they came, in the state folder. When the file
 * is full it replaces the older one. */
#pragma once

#include <stddef.h>

#include "lib/config/home.h"

#define LOGFILE_NAME "fourwire.log"
#define LOGFILE_OLDER_NAME "fourwire.log.1"
#define LOGFILE_MAX_BYTES (2 << 20)

struct logfile {
    const struct home *home;
    bool echo; /* copy each line to standard error; else the file becomes standard error */
    int fd;
    size_t size;
    size_t dropped; /* lines, since the last that was written */
};

bool logfile_open(struct logfile *log, const struct home *home, bool echo, struct error *error);
void logfile_close(struct logfile *log);
/* `line` ends with its newline. A line that cannot be written is dropped and counted. */
void logfile_add(struct logfile *log, const char *line);
/* Whether a line is in the form of lib/log.h and comes from that service. */
bool logfile_is_from(const char *line, const char *service);
