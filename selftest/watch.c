/* Checks that changes in a folder are seen. */
#include "lib/os/watch.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "selftest/check.h"

struct awaited {
    const char *path;
    bool seen;
};

static void on_changed(void *context, const char *path)
{
    struct awaited *awaited = context;
    awaited->seen = awaited->seen || strcmp(path, awaited->path) == 0;
}

static bool skips_none(void *context, const char *path)
{
    (void)context;
    (void)path;
    return false;
}

static bool sees(struct watch *watch, struct awaited *awaited, const char *path)
{
    *awaited = (struct awaited){path, false};
    while (!awaited->seen && check_readable(watch_fd(watch), CHECK_WAIT_MS))
        watch_read(watch);
    return awaited->seen;
}

static void check_watch(struct arena *arena, struct error *error)
{
    (void)arena;
    static const atomic_bool never;
    struct awaited awaited = {"", false};
    NEED(mkdir("top", 0700) == 0 && mkdir("top/old", 0700) == 0);
    struct watch *watch =
        watch_open("top", &(struct watch_client){on_changed, skips_none, &awaited, &never}, error);
    NEED(watch != NULL);
    HOPE(watch_is_complete(watch, error), "no more folders can be watched");
    if (!watch_is_complete(watch, error))
        return;
    EXPECT(open("top/old/file", O_WRONLY | O_CREAT, 0600) >= 0 &&
           sees(watch, &awaited, "old/file"));
    EXPECT(rename("top/old", "top/new") == 0 && sees(watch, &awaited, "new"));
    EXPECT(unlink("top/new/file") == 0 && sees(watch, &awaited, "new/file"));
    EXPECT(!watch_has_ended(watch));
    watch_close(watch);
}

const struct check watch_checks[] = {{"watched folders", check_watch}, {0}};
