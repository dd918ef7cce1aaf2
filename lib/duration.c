#include "lib/duration.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/memory.h"
#include "lib/text.h"

static const struct {
    uint64_t seconds;
    const char *names[5];
} units[] = {
    {1, {"s", "sec", "secs", "second", "seconds"}},
    {60, {"m", "min", "mins", "minute", "minutes"}},
    {3600, {"h", "hr", "hrs", "hour", "hours"}},
    {86400, {"d", "day", "days"}},
    {604800, {"w", "week", "weeks"}},
};

/* 0 for a word that is no unit. */
static uint64_t unit_of(const char *word, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        for (size_t j = 0; j < COUNT_OF(units[i].names) && units[i].names[j]; j++) {
            const char *name = units[i].names[j];
            if (strlen(name) == length && strncasecmp(word, name, length) == 0)
                return units[i].seconds;
        }
    }
    return 0;
}

bool duration_parse(const char *text, uint64_t *seconds)
{
    if (text_number(text, 0, DURATION_MAX, seconds))
        return true;
    *seconds = 0;
    do {
        if (!isdigit((unsigned char)*text))
            return false;
        char *end;
        uint64_t count = strtoull(text, &end, 10);
        text = end + strspn(end, " ");
        size_t length = strcspn(text, " 0123456789");
        uint64_t unit = unit_of(text, length);
        if (!unit || count > (DURATION_MAX - *seconds) / unit)
            return false;
        *seconds += count * unit;
        text += length + strspn(text + length, " ");
    } while (*text);
    return true;
}
