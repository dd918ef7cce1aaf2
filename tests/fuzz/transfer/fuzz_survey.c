/* The lists of paths in a survey, and those that limit a job. */
#include <string.h>

#include "proto/survey.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/sender/selection.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("a/b\na/b/c\na b/.\na\n../x\n./day 1//clip");
}

static void ignore(void *context, const struct error *error)
{
    (void)context;
    fuzz_assert(error->fault);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    char *rest = arena_copy(arena, bytes, size);
    struct strings paths = {arena_alloc(arena, (size + 1) * sizeof *paths.items), 0};
    struct survey_path sent = {0}, taken = {0}, hostile = {0};
    for (const char *path; (path = strsep(&rest, "\n"));) {
        if (survey_path_take(&hostile, (uint64_t)(uint8_t)*path * 17, path))
            fuzz_assert(strlen(hostile.text) == hostile.length && hostile.length <= LIMIT_PATH);
        if (strlen(path) > LIMIT_PATH)
            continue;
        size_t shared = survey_path_put(&sent, path);
        fuzz_assert(survey_path_take(&taken, shared, path + shared) && !strcmp(taken.text, path));
        paths.items[paths.count++] = path;
    }
    const struct selection *top = selection_build(paths, arena, ignore, NULL);
    for (size_t i = 0; i < paths.count; i++) {
        const char *tidy = path_tidy(paths.items[i], arena, &(struct error){0});
        fuzz_assert(!tidy || selection_has(top, tidy));
    }
}
