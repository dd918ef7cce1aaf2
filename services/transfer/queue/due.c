#include "services/transfer/queue/due.h"

#include <time.h>

/* mktime leaves it open which of two equal times is meant, so ask for each. */
static int64_t time_on_day(struct tm day, unsigned minute)
{
    int64_t earliest_true = 0, latest = 0;
    for (int summer = 0; summer < 2; summer++) {
        struct tm local = {.tm_year = day.tm_year,
                           .tm_mon = day.tm_mon,
                           .tm_mday = day.tm_mday,
                           .tm_hour = (int)minute / 60,
                           .tm_min = (int)minute % 60,
                           .tm_isdst = summer};
        int64_t time = mktime(&local);
        bool is_true = local.tm_hour * 60 + local.tm_min == (int)minute;
        if (time > 0 && is_true && (!earliest_true || time < earliest_true))
            earliest_true = time;
        latest = time > latest ? time : latest;
    }
    return earliest_true ? earliest_true : latest;
}

int64_t due_next_time(struct jobconfig_time at, int64_t after)
{
    struct tm today;
    localtime_r(&(time_t){(time_t)after}, &today);
    for (int ahead = 0; ahead <= 8; ahead++) {
        struct tm day = today;
        day.tm_mday += ahead;
        int64_t time = time_on_day(day, at.minute);
        if ((at.days >> (today.tm_wday + ahead) % 7 & 1) && time > after)
            return time;
    }
    return INT64_MAX;
}

int64_t due_next(const struct jobconfig *job, const struct msg_schedule_record *record)
{
    int64_t next = INT64_MAX;
    if (job->every)
        next = record->last_run ? record->last_run + (int64_t)job->every : record->since;
    int64_t after = record->last_run > record->since ? record->last_run : record->since;
    for (size_t i = 0; i < job->at_count; i++) {
        int64_t time = due_next_time(job->at[i], after);
        next = time < next ? time : next;
    }
    return next == INT64_MAX ? 0 : next;
}

bool due_correct(const struct jobconfig *job, struct msg_schedule_record *record, int64_t now)
{
    int64_t latest = now + (job->every ? 0 : DUE_SET_BACK_S);
    bool wrong = record->last_run > latest || record->since > latest;
    if (record->last_run > latest)
        record->last_run = now;
    if (record->since > latest)
        record->since = now;
    return wrong;
}
