#include "lib/config/timetable.h"

#include <string.h>
#include <strings.h>
#include <time.h>

#include "lib/base/text.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define EN_DASH "\xe2\x80\x93"
#define DAY_MINUTES (24 * 60)

static unsigned read_digits(const char **text, size_t count)
{
    unsigned number = 0;
    for (; count; count--)
        number = number * 10 + (unsigned)(*(*text)++ - '0');
    return number;
}

bool timetable_read_time(const char **text, unsigned *minute)
{
    const char *at = *text + strspn(*text, BLANKS);
    size_t digits = strspn(at, DIGITS);
    if (digits < 1 || digits > 2)
        return false;
    unsigned hour = read_digits(&at, digits), past = 0;
    bool has_minutes = *at == ':' && strspn(at + 1, DIGITS) == 2;
    if (has_minutes) {
        at++;
        past = read_digits(&at, 2);
    }
    at += strspn(at, BLANKS);
    bool pm = strncasecmp(at, "pm", 2) == 0, twelve = pm || strncasecmp(at, "am", 2) == 0;
    if (past > 59 ||
        (twelve ? hour < 1 || hour > 12 : !has_minutes || hour * 60 + past > DAY_MINUTES))
        return false;
    *minute = ((twelve ? hour % 12 + (pm ? 12 : 0) : hour) * 60 + past) % DAY_MINUTES;
    at += twelve ? 2 : 0;
    *text = at + strspn(at, BLANKS);
    return true;
}

static bool read_span(const char **text, unsigned *from, unsigned *until)
{
    const char *at = *text;
    if (!timetable_read_time(&at, from))
        return false;
    size_t dash = *at == '-' ? 1 : strncmp(at, EN_DASH, strlen(EN_DASH)) == 0 ? strlen(EN_DASH) : 0;
    at += dash;
    if (!dash || !timetable_read_time(&at, until))
        return false;
    *text = at;
    return true;
}

static bool read_rate(const char *text, uint64_t *rate)
{
    *rate = 0;
    return strcasecmp(text, "off") == 0 || strcasecmp(text, "none") == 0 ||
           text_parse_bytes(text, rate);
}

/* "1,5M" must not pass for two rates, of which one is a byte a second. */
static bool has_decimal_comma(const char *text)
{
    for (const char *at = text; (at = strchr(at, ',')); at++) {
        if (at > text && strchr(DIGITS, at[-1]) && strspn(at + 1, DIGITS) &&
            !timetable_read_time(&(const char *){at + 1}, &(unsigned){0}))
            return true;
    }
    return false;
}

bool timetable_rate(const char *text, unsigned minute, uint64_t *rate, struct error *error)
{
    char copy[TIMETABLE_MAX + 1], *rest = copy;
    bool ok = text_copy(copy, sizeof copy, text) && !has_decimal_comma(text);
    bool in_span = false, has_bare = false;
    *rate = 0;
    for (char *item; ok && (item = strsep(&rest, ","));) {
        const char *at = text_trim(item, BLANKS);
        unsigned from, until;
        uint64_t its_rate;
        bool spans = read_span(&at, &from, &until);
        ok = read_rate(at, &its_rate) && (spans || !has_bare);
        has_bare = has_bare || !spans;
        bool holds = spans && (from < until ? minute >= from && minute < until
                                            : minute >= from || minute < until);
        if (!in_span && (holds || !spans))
            *rate = its_rate;
        in_span = in_span || holds;
    }
    return ok || error_set(error, FAULT_USAGE,
                           "expected bytes a second, like 500K, 50M or 1.5G, or times with them, "
                           "like '08:00-18:00 2M, 50M', not '%.200s'",
                           text);
}

uint64_t timetable_rate_now(const char *text)
{
    struct tm now;
    uint64_t rate;
    tzset();
    localtime_r(&(time_t){time(NULL)}, &now);
    unsigned minute = (unsigned)(now.tm_hour * 60 + now.tm_min);
    return timetable_rate(text, minute, &rate, &(struct error){0}) ? rate : 0;
}

bool timetable_set_limit(const char *text, struct msg_job_request *request, struct error *error)
{
    request->timetable = read_rate(text, &request->limit) ? "" : text;
    return timetable_rate(text, 0, &request->limit, error);
}
