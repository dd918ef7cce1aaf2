#include "services/transfer/disk/asked.h"

#include <string.h>

#include "lib/base/buffer.h"
#include "services/transfer/common/exclude.h"
#include "services/transfer/disk/path.h"

struct strings asked_sources(const struct msg_job_request *request)
{
    return request->sources.count ? request->sources
                                  : (struct strings){(const char **)&request->remote, 1};
}

const char *asked_names(const struct msg_job_request *request, struct arena *arena,
                        struct error *error)
{
    struct strings sources = asked_sources(request);
    struct buffer names = {0};
    const char *path = "";
    for (size_t i = 0; i < sources.count && (path = path_tidy(sources.items[i], arena, error));
         i++) {
        buffer_add(&names, "/", 1);
        buffer_add(&names, path_leaf(path), strlen(path_leaf(path)));
    }
    const char *joined = path ? arena_copy(arena, names.data + 1, names.size - 1) : NULL;
    buffer_free(&names);
    return joined;
}

bool asked_is_glob(const char *text)
{
    return strpbrk(text, "*?[") != NULL;
}

bool asked_glob_matches(const char *glob, const char *name)
{
    return (*name != '.' || *glob == '.') && exclude_glob_matches(glob, name);
}

/* Copies the first name of a path, which is at most LIMIT_PATH long, and returns what follows. */
static const char *take_name(const char *path, char name[LIMIT_PATH + 1])
{
    size_t length = strcspn(path, "/");
    memcpy(name, path, length);
    name[length] = '\0';
    return path[length] ? path + length + 1 : NULL;
}

bool asked_allows(const char *names, const char *path, struct error *error)
{
    if (!path_check(path, error))
        return false;
    char first[LIMIT_PATH + 1], name[LIMIT_PATH + 1];
    take_name(path, first);
    for (const char *rest = names; rest;) {
        rest = take_name(rest, name);
        if (strcmp(name, first) == 0 || (asked_is_glob(name) && asked_glob_matches(name, first)))
            return true;
    }
    return !names || error_fail(error, CAUSE_PROTOCOL,
                                "refused the path '%.300s': it was not asked for", path);
}
