/* A [job NAME] section of the config; docs/jobs.md says what its keys mean. */
#pragma once

#include "lib/config/copy_settings.h"
#include "proto/messages.h"

#define JOBCONFIG_TIMES_MAX 48
#define JOBCONFIG_EVERY_DAY 0x7f
#define JOBCONFIG_COMMAND_S 300

struct jobconfig_time {
    uint16_t minute; /* after midnight */
    uint16_t days;   /* bit 0 is Sunday */
};

struct jobconfig {
    const char *name;
    unsigned line;
    struct msg_job_setting *settings; /* all its lines, as written */
    size_t setting_count;

    struct strings from; /* absolute paths, or PEER:PATH */
    const char *to;
    uint64_t every; /* seconds, or 0 */
    struct jobconfig_time at[JOBCONFIG_TIMES_MAX];
    size_t at_count;
    bool watch;
    uint64_t streams;  /* 0 for the default */
    const char *limit; /* for timetable.h; "" for none */
    uint64_t retry;    /* seconds for which a run waits for its peer, if `has_retry` */
    bool has_retry;
    const char *receipt; /* "" for none */
    bool receipt_sha256;
    const char *on_success, *on_failure; /* for the shell; "" for none */
    uint64_t command_timeout;            /* seconds */
    struct copy_setting *copy;           /* the lines that are options of a copy */
    size_t copy_count;
};

struct jobconfigs {
    struct jobconfig *items;
    size_t count;
};

/* In any letter case; NULL if there is none. */
const struct jobconfig *jobconfig_find(const struct jobconfigs *jobs, const char *name);
/* Whether `key` names a line that is a command. */
bool jobconfig_is_command(const char *key);
