#include "services/transfer/mhl/ignore.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "services/transfer/common/exclude.h"
#include "services/transfer/mhl/limits.h"

#define IGNORE_BYTES (64 << 10) /* at most, beside the patterns' text */

struct ignore {
    struct exclude rules;
};

bool ignore_applies_anywhere(const char *pattern)
{
    pattern += *pattern == '!';
    const char *slash = strchr(pattern, '/');
    return !slash || !slash[1] || strncmp(pattern, "**/", 3) == 0;
}

static void add(struct ignore *ignore, const char *pattern)
{
    char glob[MHL_PATTERN_BYTES_MAX + 1];
    bool negated = *pattern == '!';
    text_copy(glob, sizeof glob, pattern + negated);
    char *end = strchr(glob, '\0');
    while (end > glob + 1 && end[-1] == ' ' && end[-2] != '\\')
        *--end = '\0';
    struct exclude_rule rule = {.glob = glob + (*glob == '/'),
                                .anchored = !ignore_applies_anywhere(glob),
                                .folders_only = end > glob && end[-1] == '/',
                                .include = negated};
    if (rule.folders_only)
        end[-1] = '\0';
    if (*glob && *rule.glob)
        exclude_add_rule(&ignore->rules, &rule);
}

/* Of patterns the last that matches decides, and of rules the first. */
struct ignore *ignore_new(struct strings patterns, size_t *memory)
{
    struct ignore *ignore = memory_zeroed(sizeof *ignore);
    for (size_t i = patterns.count; i--;) {
        if (*patterns.items[i] != '#')
            add(ignore, patterns.items[i]);
    }
    *memory += IGNORE_BYTES;
    return ignore;
}

bool ignore_matches(const struct ignore *ignore, const char *path, bool is_folder)
{
    /* A rule takes the first name for that of the source. */
    char rooted[LIMIT_PATH + 3];
    snprintf(rooted, sizeof rooted, "./%s", path);
    return ignore && exclude_matches(&ignore->rules, rooted, is_folder);
}

void ignore_free(struct ignore *ignore)
{
    exclude_free(&ignore->rules);
    free(ignore);
}
