#include "lib/os/system.h"

#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"

const char *system_release(struct arena *arena)
{
    char line[256], name[128] = "Linux";
    FILE *file = fopen("/etc/os-release", "re");
    while (file && fgets(line, sizeof line, file))
        sscanf(line, "PRETTY_NAME=\"%127[^\"]", name);
    if (file)
        fclose(file);
    return arena_text(arena, name);
}

/* Each namespace has its own net/dev, and unlike ns/net every user may look at it. */
static bool shares_network(const char *process, struct arena *arena)
{
    struct stat ours, theirs;
    return stat("/proc/self/net/dev", &ours) == 0 &&
           stat(arena_format(arena, "%s/net/dev", process), &theirs) == 0 &&
           ours.st_ino == theirs.st_ino;
}

bool system_runs(const char *program)
{
    struct arena arena = {0};
    struct buffer name = {0};
    struct error ignored;
    glob_t all = {0};
    bool found = false;
    const char *wanted = arena_format(&arena, "%.15s\n", program);
    glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &all);
    for (size_t i = 0; i < all.gl_pathc && !found; i++) {
        name.size = 0;
        found = file_read(arena_format(&arena, "%s/comm", all.gl_pathv[i]), 256, &name, &ignored) &&
                strcmp((char *)name.data, wanted) == 0 && shares_network(all.gl_pathv[i], &arena);
    }
    globfree(&all);
    buffer_free(&name);
    arena_free(&arena);
    return found;
}

static bool write_text(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool ok = fd >= 0 && file_write_all(fd, text, strlen(text));
    if (fd >= 0)
        close(fd);
    return ok;
}

bool system_isolate_network(void)
{
    if (unshare(CLONE_NEWNET) == 0)
        return true;
    char users[32], groups[32];
    snprintf(users, sizeof users, "0 %u 1", geteuid());
    snprintf(groups, sizeof groups, "0 %u 1", getegid());
    return unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0 &&
           write_text("/proc/self/setgroups", "deny") && write_text("/proc/self/uid_map", users) &&
           write_text("/proc/self/gid_map", groups);
}
