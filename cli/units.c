#include "cli/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"

#define BYTES_MAX 0x1p62

bool units_parse_bytes(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "KMGT";
    static const char *const endings[] = {"", "B", "iB", "/s", "B/s", "iB/s"};
    char *rest;
    double amount = strtod(text, &rest);
    if (rest == text || rest != text + strspn(text, "0123456789."))
        return false;
    rest += strspn(rest, " ");
    const char *prefix = *rest ? strchr(prefixes, toupper((unsigned char)*rest)) : NULL;
    if (prefix) {
        amount *= (double)(UINT64_C(1024) << (10 * (prefix - prefixes)));
        rest++;
    }
    /* "Mb" may be meant as bits. */
    if (amount > BYTES_MAX || (amount > 0 && amount < 1) ||
        (prefix && isupper((unsigned char)rest[-1]) && *rest == 'b'))
        return false;
    *bytes = (uint64_t)amount;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (strcasecmp(rest, endings[i]) == 0)
            return true;
    }
    return false;
}

char *units_count(struct arena *arena, uint64_t count, const char *noun)
{
    char *tail = arena_format(arena, " %s%s", noun, count == 1 ? "" : "s");
    for (; count >= 1000; count /= 1000)
        tail = arena_format(arena, ",%03" PRIu64 "%s", count % 1000, tail);
    return arena_format(arena, "%" PRIu64 "%s", count, tail);
}
