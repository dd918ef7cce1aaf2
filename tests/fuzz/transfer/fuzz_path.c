/* The paths that a peer names. */
#include <limits.h>
#include <string.h>

#include "services/transfer/disk/path.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("./day 1//a001.mov");
    fuzz_seed_text("a/../b");
    fuzz_seed_text(path_temporary("film").name);
}

static void check_stays_inside(const char *path, struct arena *arena)
{
    char *rest = arena_text(arena, path);
    for (const char *name; (name = strsep(&rest, "/"));)
        fuzz_assert(*name && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
                    strlen(name) <= NAME_MAX && !path_is_reserved(name));
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    const char *path = arena_copy(arena, bytes, size);
    struct error error;
    const char *tidy = path_tidy(path, arena, &error);
    if (tidy && *tidy)
        check_stays_inside(tidy, arena);
    if (path_check(path, &error))
        check_stays_inside(path, arena);
    fuzz_assert(path_is_temporary(path_temporary(path_leaf(path)).name));
}
