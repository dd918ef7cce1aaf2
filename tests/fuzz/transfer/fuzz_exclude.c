/* The globs of --exclude, which a peer names in a `get`. An input is a path, a NUL and a glob. */
#include <fnmatch.h>
#include <string.h>

#include "services/transfer/common/exclude.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    static const char anchored[] = "top/day 1/caf\xc3\xa9.mov\0/day*/**/[a-c[:digit:]]?*.mov";
    static const char by_path[] = "top/a/b\0./top/a/", plain[] = "abc\0a*?";
    fuzz_seed(anchored, sizeof anchored - 1);
    fuzz_seed(by_path, sizeof by_path - 1);
    fuzz_seed(plain, sizeof plain - 1);
}

static const char *find_source(void *context, const char *path)
{
    (void)context;
    return strcmp(path, "/home/top") == 0 ? "top" : NULL;
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    const char *path = arena_copy(arena, bytes, size);
    const char *glob = strlen(path) < size ? path + strlen(path) + 1 : "";
    struct exclude exclude = {.find_source = find_source, .cwd = "/home", .one_source = size % 2};
    exclude_add(&exclude, glob);
    bool matches = exclude_matches(&exclude, path, false);
    exclude_free(&exclude);
    /* For a short name in ASCII, the C library is a second opinion. An empty path names nothing. */
    if (*path && *glob && size < 40 && !path[strspn(path, "abc")] && !glob[strspn(glob, "abc*?")])
        fuzz_assert(matches == (fnmatch(glob, path, 0) == 0));
}
