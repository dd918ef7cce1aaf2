#include "cli/units.h"

#include <inttypes.h>

char *units_count(struct arena *arena, uint64_t count, const char *noun)
{
    char *tail = arena_format(arena, " %s%s", noun, count == 1 ? "" : "s");
    for (; count >= 1000; count /= 1000)
        tail = arena_format(arena, ",%03" PRIu64 "%s", count % 1000, tail);
    return arena_format(arena, "%" PRIu64 "%s", count, tail);
}
