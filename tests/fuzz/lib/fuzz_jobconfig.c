/* The lines of a [job] section, with its times and its limit. */
#include <string.h>

#include "lib/config/config.h"
#include "lib/config/timetable.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("every = 1h\nwatch = yes\nmirror = yes\nexclude = *.tmp\ninclude = a/**\n");
    fuzz_seed_text("at = Mon-Fri 12:30, 6 pm, Sat, Sunday 03:00\nfrom = nas:pool/*\nretry = 2h\n");
    fuzz_seed_text("limit = 08:00-18:00 1.5M, 10pm - 6am off, 50M\non_failure = 'a ; b'\n");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    static const struct home home;
    struct error error;
    const char *text = arena_format(arena, "[node]\nname=a\n[job j]\nfrom=/a\nto=b:\n%s",
                                    arena_copy(arena, bytes, size));
    struct config *config = config_parse(&home, text, strlen(text), &error);
    if (!config) {
        fuzz_assert(error.fault == FAULT_USAGE);
        return;
    }
    const struct jobconfig *job = config->jobs.items;
    for (size_t i = 0; i < job->at_count; i++)
        fuzz_assert(job->at[i].minute < 24 * 60 && job->at[i].days &&
                    job->at[i].days <= JOBCONFIG_EVERY_DAY);
    uint64_t rate;
    fuzz_assert(!*job->limit || timetable_rate(job->limit, (unsigned)(size % 1440), &rate, &error));
    config_release(config);
}
