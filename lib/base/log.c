#include "lib/base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/limits.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"

static const char *const level_names[] = {"error", "warn", "info", "debug"};
static const char *service_name = "fourwire";
static _Atomic enum log_level threshold = LOG_LEVEL_INFO;
static _Thread_local char job[LIMIT_WORD + 1];
static void (*diversion)(void *, const char *);
static void *diversion_context;

void log_open(const char *service)
{
    service_name = service;
}

void log_divert(void (*fn)(void *context, const char *line), void *context)
{
    diversion = fn;
    diversion_context = context;
}

void log_set_level(enum log_level level)
{
    threshold = level;
}

enum log_level log_get_level(void)
{
    return threshold;
}

const char *log_level_name(enum log_level level)
{
    return level_names[level];
}

bool log_level_parse(const char *name, enum log_level *out)
{
    for (size_t i = 0; i < COUNT_OF(level_names); i++) {
        if (strcasecmp(name, level_names[i]) == 0) {
            *out = (enum log_level)i;
            return true;
        }
    }
    return false;
}

void log_job(const char *id)
{
    text_copy(job, sizeof job, id ? id : "");
}

char *log_format(struct arena *arena, const char *service, enum log_level level, const char *text)
{
    char stamp[32];
    struct timespec now;
    struct tm parts;
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", gmtime_r(&now.tv_sec, &parts));
    return arena_format(arena, "%s.%03ldZ %s %s: %s\n", stamp, now.tv_nsec / 1000000, service,
                        level_names[level], text_printable(arena, text));
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level > threshold)
        return;
    char text[LOG_TEXT_MAX];
    int tag = *job ? snprintf(text, sizeof text, "job=%s ", job) : 0;
    va_list args;
    va_start(args, format);
    vsnprintf(text + tag, sizeof text - (size_t)tag, format, args);
    va_end(args);

    struct arena arena = {0};
    char *line = log_format(&arena, service_name, level, text);
    /* One write, so that threads do not interleave. There is nowhere to report its failure. */
    if (diversion)
        diversion(diversion_context, line);
    else
        file_write_all(STDERR_FILENO, line, strlen(line));
    arena_free(&arena);
}

void log_report_dropped(int fd, size_t *dropped)
{
    if (!*dropped)
        return;
    struct arena arena = {0};
    char *line = log_format(
        &arena, service_name, LOG_LEVEL_WARN,
        arena_format(&arena, "dropped %zu log lines that could not be written", *dropped));
    if (file_write_all(fd, line, strlen(line)))
        *dropped = 0;
    arena_free(&arena);
}

bool log_allow(struct log_limit *limit)
{
    int64_t now = clock_ms(), since = limit->since;
    if (now - since >= LOG_LIMIT_MS && atomic_compare_exchange_strong(&limit->since, &since, now))
        limit->lines = 0;
    unsigned earlier = limit->lines++;
    if (earlier == LOG_LIMIT_LINES)
        log_warn("too many lines like the last: leaving them out for up to %d s",
                 LOG_LIMIT_MS / 1000);
    return earlier < LOG_LIMIT_LINES;
}
