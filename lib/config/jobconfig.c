#include "lib/config/jobconfig.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/config/setting.h"
#include "lib/config/timetable.h"
#include "proto/card.h"

#define BLANKS " \t"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Room for one more item. It doubles at each power of two, and the arena keeps the old. */
static void *grow(struct arena *arena, void *items, size_t count, size_t size)
{
    if (count & (count - 1))
        return items;
    void *larger = arena_alloc(arena, (count ? 2 * count : 1) * size);
    return count ? memcpy(larger, items, count * size) : larger;
}

/* A slash at the end stays, as it says that a link to a folder is to be followed. */
static bool read_end(struct setting_load *load, const char *value, const char **out,
                     struct error *error)
{
    size_t length = strcspn(value, ":/");
    if (value[length] == ':' && card_is_name(arena_copy(load->arena, value, length))) {
        *out = arena_text(load->arena, value);
        return true;
    }
    if (*value != '/' && *value != '~')
        return setting_expected(error, "PEER:, PEER:PATH, or a path that starts with / or ~/",
                                value);
    if (!setting_path(load, value, out, error))
        return false;
    if (value[strlen(value) - 1] == '/' && (*out)[1])
        *out = arena_format(load->arena, "%s/", *out);
    return true;
}

static bool set_from(struct setting_load *load, const char *value, struct error *error)
{
    struct strings *from = &load->job->from;
    from->items = grow(load->arena, from->items, from->count, sizeof *from->items);
    return read_end(load, value, &from->items[from->count++], error);
}

static bool set_to(struct setting_load *load, const char *value, struct error *error)
{
    if (load->job->to)
        return error_set(error, FAULT_USAGE,
                         "a job has one destination; give the other a [job] of its own");
    return read_end(load, value, &load->job->to, error);
}

static bool set_every(struct setting_load *load, const char *value, struct error *error)
{
    if (text_number(value, 0, UINT64_MAX, &(uint64_t){0}))
        return setting_expected(error, "a time with its unit, like 15m, 1h or 7d", value);
    return setting_duration(value, &load->job->every, error) &&
           (load->job->every || setting_expected(error, "at least a second", value));
}

/* Steps over a day's name, or its first three letters or more. -1 if there is none. */
static int read_day(const char **text)
{
    static const char *const days[] = {"sunday",   "monday", "tuesday", "wednesday",
                                       "thursday", "friday", "saturday"};
    size_t length = strspn(*text, LETTERS);
    for (int day = 0; length >= 3 && day < 7; day++) {
        if (strncasecmp(*text, days[day], length) == 0) {
            *text += length + strspn(*text + length, BLANKS);
            return day;
        }
    }
    return -1;
}

/* "Sat Sun", "Sat, Sun" or "Mon-Fri"; 0 for none. */
static unsigned read_days(const char **text)
{
    unsigned days = 0;
    for (int first; (first = read_day(text)) >= 0; *text += strspn(*text, ", \t")) {
        const char *rest = *text + (**text == '-');
        int last = rest > *text ? read_day(&rest) : -1;
        if (last >= 0)
            *text = rest;
        for (days |= 1U << first; last >= 0 && first != last; days |= 1U << first)
            first = (first + 1) % 7;
    }
    return days;
}

/* Days hold for all the times that follow them on the line. */
static bool set_at(struct setting_load *load, const char *value, struct error *error)
{
    struct jobconfig *job = load->job;
    const char *rest = value;
    unsigned days = JOBCONFIG_EVERY_DAY;
    do {
        unsigned named = read_days(&rest), minute;
        days = named ? named : days;
        if (!timetable_read_time(&rest, &minute))
            return setting_expected(error, "times of day, like 03:00 or Mon-Fri 12:30, 18:00",
                                    value);
        if (job->at_count == JOBCONFIG_TIMES_MAX)
            return error_set(error, FAULT_USAGE, "over the limit of %d times; use `every`",
                             JOBCONFIG_TIMES_MAX);
        job->at[job->at_count++] = (struct jobconfig_time){(uint16_t)minute, (uint16_t)days};
        rest += strspn(rest, ", \t");
    } while (*rest);
    return true;
}

static bool set_watch(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->job->watch, error);
}

static bool set_limit(struct setting_load *load, const char *value, struct error *error)
{
    load->job->limit = arena_text(load->arena, value);
    return timetable_rate(value, 0, &(uint64_t){0}, error);
}

static bool set_retry(struct setting_load *load, const char *value, struct error *error)
{
    load->job->has_retry = true;
    return setting_duration(value, &load->job->retry, error);
}

static bool set_streams(struct setting_load *load, const char *value, struct error *error)
{
    return text_number(value, 1, LIMIT_STREAMS, &load->job->streams) ||
           error_set(error, FAULT_USAGE, "expected a number from 1 to %d, not '%s'", LIMIT_STREAMS,
                     value);
}

static bool set_receipt(struct setting_load *load, const char *value, struct error *error)
{
    return setting_path(load, value, &load->job->receipt, error);
}

static bool set_receipt_sha256(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->job->receipt_sha256, error);
}

static bool set_on_success(struct setting_load *load, const char *value, struct error *error)
{
    (void)error;
    load->job->on_success = arena_text(load->arena, value);
    return true;
}

static bool set_on_failure(struct setting_load *load, const char *value, struct error *error)
{
    (void)error;
    load->job->on_failure = arena_text(load->arena, value);
    return true;
}

static bool set_command_timeout(struct setting_load *load, const char *value, struct error *error)
{
    return setting_duration(value, &load->job->command_timeout, error) &&
           (load->job->command_timeout || setting_expected(error, "at least a second", value));
}

static const struct setting_key keys[] = {
    {"from", set_from},
    {"to", set_to},
    {"every", set_every},
    {"at", set_at},
    {"watch", set_watch},
    {"limit", set_limit},
    {"retry", set_retry},
    {"streams", set_streams},
    {"receipt", set_receipt},
    {"receipt_sha256", set_receipt_sha256},
    {"on_success", set_on_success},
    {"on_failure", set_on_failure},
    {"command_timeout", set_command_timeout},
    {0},
};

/* The config writes keep_both where a command has --keep-both, and takes either. */
static char *spell(const char *key, char separator, struct arena *arena)
{
    char *spelled = arena_text(arena, key);
    for (char *at = spelled; *at; at++) {
        if (*at == '-' || *at == '_')
            *at = separator;
        else if (*at >= 'A' && *at <= 'Z')
            *at = (char)(*at - 'A' + 'a');
    }
    return spelled;
}

bool jobconfig_is_command(const char *key)
{
    return strncasecmp(key, "on_", 3) == 0 || strncasecmp(key, "on-", 3) == 0;
}

/* Most services may not open the files that such a line names; each run reads them. */
static bool names_file(const struct copy_setting *setting)
{
    return strstr(setting->name, "-from") != NULL;
}

static bool check_copy(const struct copy_setting *settings, size_t count, struct error *error)
{
    struct arena arena = {0};
    struct msg_job_request request;
    struct copy_setting *known = arena_alloc(&arena, count * sizeof *known);
    size_t known_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!names_file(&settings[i]))
            known[known_count++] = settings[i];
    }
    schema_clear(schema_job_request(), &request);
    bool ok = copy_settings_apply(known, known_count, "/", &request, &arena, error);
    arena_free(&arena);
    return ok;
}

static bool add_copy_setting(struct setting_load *load, struct copy_setting setting, bool is_flag,
                             struct error *error)
{
    struct jobconfig *job = load->job;
    if (names_file(&setting) && !setting_path(load, setting.value, &setting.value, error))
        return false;
    job->copy = grow(load->arena, job->copy, job->copy_count, sizeof *job->copy);
    job->copy[job->copy_count++] = setting;
    return is_flag ? setting_flag(setting.value, &(bool){false}, error)
                   : check_copy(&setting, 1, error);
}

static bool no_such_key(const char *key, struct arena *arena, struct error *error)
{
    struct suggestion spelling = {.typed = key};
    for (const struct setting_key *known = keys; known->name; known++)
        text_suggest(&spelling, known->name);
    for (size_t i = 0; copy_settings_name(i); i++)
        text_suggest(&spelling, spell(copy_settings_name(i), '_', arena));
    if (spelling.closest)
        return error_set(error, FAULT_USAGE, "no key '%s' in [job]; did you mean '%s'?", key,
                         spelling.closest);
    return error_set(error, FAULT_USAGE,
                     "no key '%s' in [job], which has from, to, every, at, watch, on_success, "
                     "on_failure, command_timeout, and the options of `send`, as in mirror = yes",
                     key);
}

static bool set(struct setting_load *load, const char *key, const char *value, struct error *error)
{
    struct jobconfig *job = load->job;
    struct arena *arena = load->arena;
    if (job->setting_count == LIMIT_JOB_SETTINGS)
        return error_set(error, FAULT_USAGE, "over the limit of %d lines in a [job]",
                         LIMIT_JOB_SETTINGS);
    job->settings = grow(arena, job->settings, job->setting_count, sizeof *job->settings);
    struct msg_job_setting *line = &job->settings[job->setting_count++];
    *line = (struct msg_job_setting){arena_text(arena, key), arena_text(arena, value)};
    const char *name = spell(key, '_', arena);
    for (const struct setting_key *known = keys; known->name; known++) {
        if (strcmp(name, known->name) == 0)
            return known->set(load, value, error) || error_wrap(error, "%s", name);
    }
    struct copy_setting setting = {spell(key, '-', arena), line->value};
    bool is_flag;
    if (!copy_settings_is_known(setting.name, &is_flag))
        return no_such_key(name, arena, error);
    return add_copy_setting(load, setting, is_flag, error) || error_wrap(error, "%s", name);
}

const struct jobconfig *jobconfig_find(const struct jobconfigs *jobs, const char *name)
{
    for (size_t i = 0; i < jobs->count; i++) {
        if (strcasecmp(jobs->items[i].name, name) == 0)
            return &jobs->items[i];
    }
    return NULL;
}

static bool select_job(struct setting_load *load, const char *name, struct error *error)
{
    struct jobconfigs *jobs = load->jobs;
    if (!card_check_name(name, error))
        return false;
    if (strlen(name) > LIMIT_WORD)
        return error_set(error, FAULT_USAGE, "a job's name may have %d characters at most",
                         LIMIT_WORD);
    const struct jobconfig *known = jobconfig_find(jobs, name);
    if (known)
        return error_set(error, FAULT_USAGE, "line %u has a job named '%s' already", known->line,
                         known->name);
    if (jobs->count == LIMIT_SCHEDULES)
        return error_set(error, FAULT_USAGE, "over the limit of %d jobs", LIMIT_SCHEDULES);
    jobs->items = grow(load->arena, jobs->items, jobs->count, sizeof *jobs->items);
    load->job = &jobs->items[jobs->count++];
    *load->job = (struct jobconfig){.name = arena_text(load->arena, name),
                                    .line = load->reader.line,
                                    .limit = "",
                                    .receipt = "",
                                    .on_success = "",
                                    .on_failure = "",
                                    .command_timeout = JOBCONFIG_COMMAND_S};
    return true;
}

const struct setting_section jobconfig_section = {.name = "job", .set = set, .select = select_job};

static bool check_job(const struct jobconfig *job, struct error *error)
{
    if (!job->from.count || !job->to)
        return error_set(error, FAULT_USAGE, "it needs `%s`",
                         job->from.count ? "to = PEER:FOLDER" : "from = /FOLDER");
    if (job->watch && (job->from.count > 1 || *job->from.items[0] != '/'))
        return error_set(error, FAULT_USAGE, "`watch` needs one `from`, on this machine");
    return check_copy(job->copy, job->copy_count, error);
}

bool jobconfig_finish(struct setting_load *load, struct error *error)
{
    for (size_t i = 0; i < load->jobs->count; i++) {
        const struct jobconfig *job = &load->jobs->items[i];
        load->reader.line = job->line;
        if (!check_job(job, error))
            return error_wrap(error, "the job '%s'", job->name);
    }
    return true;
}
