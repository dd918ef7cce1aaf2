/* One line an event on standard error: time, service, level, job, text. Safe from any thread.
 * The text is made printable, so a peer's or a user's bytes may be passed as they are. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base/arena.h"

#define LOG_TEXT_MAX 2048

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARN,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG,
};

/* `service` must outlive every call. */
void log_open(const char *service);
/* Hands each line to `fn` in place of standard error; NULL ends that. Call it while no other
 * thread logs. */
void log_divert(void (*fn)(void *context, const char *line), void *context);
void log_set_level(enum log_level level);
enum log_level log_get_level(void);
const char *log_level_name(enum log_level level);
bool log_level_parse(const char *name, enum log_level *out);
/* Tags this thread's lines with a job id; NULL or "" ends that. */
void log_job(const char *id);

void log_write(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* A whole line, with the time and a newline. */
char *log_format(struct arena *arena, const char *service, enum log_level level, const char *text);
/* Unless `*dropped` is 0, writes a line to `fd` that gives it, and on success resets it. */
void log_report_dropped(int fd, size_t *dropped);

/* Limits a line that a peer can cause at will: `if (log_allow(&limit)) log_warn(...)`. Start from
 * {0}. */
#define LOG_LIMIT_LINES 20
#define LOG_LIMIT_MS 10000
struct log_limit {
    _Atomic int64_t since;
    atomic_uint lines;
};
bool log_allow(struct log_limit *limit);
