#include "services/transfer/queue/change_filter.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/transfer/common/exclude.h"
#include "services/transfer/disk/path.h"

struct change_filter {
    struct exclude exclude;
};

static const char *no_source(void *context, const char *path)
{
    (void)context;
    (void)path;
    return NULL;
}

static bool matches_one_name(const char *glob)
{
    size_t length = strcspn(glob, "/");
    return length && (!glob[length] || !glob[length + 1]) && !strstr(glob, "**") &&
           strspn(glob, ".") != length;
}

struct change_filter *change_filter_new(const struct jobconfig *job)
{
    struct change_filter *filter = memory_zeroed(sizeof *filter);
    filter->exclude.find_source = no_source;
    filter->exclude.cwd = "";
    filter->exclude.one_source = true;
    for (size_t i = 0; i < job->copy_count && i < LIMIT_EXCLUDES; i++) {
        const struct copy_setting *setting = &job->copy[i];
        /* The first rule that matches decides, and these may include. */
        if (strncmp(setting->name, "include", 7) == 0 || strcmp(setting->name, "exclude-from") == 0)
            break;
        if (strcmp(setting->name, "exclude") == 0 && matches_one_name(setting->value))
            exclude_add(&filter->exclude, setting->value);
    }
    return filter;
}

void change_filter_free(struct change_filter *filter)
{
    exclude_free(&filter->exclude);
    free(filter);
}

bool change_filter_skips(const struct change_filter *filter, const char *path, bool is_folder)
{
    for (size_t length; *path; path += length + (path[length] == '/')) {
        char below_source[sizeof "s/" + PATH_LISTED_NAME_MAX];
        length = strcspn(path, "/");
        snprintf(below_source, sizeof below_source, "s/%.*s", (int)length, path);
        const char *name = below_source + 2;
        if (strcmp(name, ".") != 0 &&
            (path_is_reserved(name) ||
             exclude_matches(&filter->exclude, below_source, is_folder || path[length])))
            return true;
    }
    return false;
}
