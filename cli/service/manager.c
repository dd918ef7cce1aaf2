#include "cli/service/manager.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/program.h"
#include "lib/base/clock.h"
#include "lib/base/file.h"

#define UNLOAD_WAIT_MS 40000 /* longer than launchd gives a node to stop */
#define LOAD_TRIES 20
#define RETRY_MS 250

const char *manager_run(const struct manager *self, bool as_root, const char *const *argv)
{
    return program_run(argv + (!as_root || geteuid() == 0), self->arena, self->error);
}

#define SYSTEMCTL(self, unit, ...) \
    MANAGER_RUN(self, (unit)->needs_root, "systemctl", (unit)->scope, __VA_ARGS__)
#define LAUNCHCTL(self, unit, ...) MANAGER_RUN(self, (unit)->needs_root, "launchctl", __VA_ARGS__)

bool manager_copy_as_root(const struct manager *self, const char *from, const char *to,
                          const char *mode)
{
    if (!from)
        return MANAGER_RUN(self, true, "rm", "-f", to);
    return MANAGER_RUN(self, true, "mkdir", "-p", dirname(arena_text(self->arena, to))) &&
           MANAGER_RUN(self, true, "install", "-o", "0", "-g", "0", "-m", mode, from, to);
}

bool manager_write_as_root(const struct manager *self, const char *path, const char *text)
{
    char copy[] = "/tmp/fourwire-unit-XXXXXX";
    const char *beside = arena_format(self->arena, "%s.new", path);
    int fd = mkstemp(copy);
    if (fd < 0)
        return error_system(self->error, "cannot make a file in /tmp");
    bool ok = file_write_all(fd, text, strlen(text))
                  ? manager_copy_as_root(self, copy, beside, "644")
                  : error_system(self->error, "cannot write %s", copy);
    close(fd);
    unlink(copy);
    return ok && MANAGER_RUN(self, true, "mv", "-f", beside, path);
}

static bool write_file(const struct manager *self, const struct unit *unit)
{
    if (unit->needs_root)
        return manager_write_as_root(self, unit->path, unit->text);
    return file_make_folders(dirname(arena_text(self->arena, unit->path)), 0755, self->error) &&
           file_replace(unit->path, unit->text, strlen(unit->text), 0644, self->error);
}

bool manager_enable(const struct manager *self, const struct unit *unit)
{
    if (!self->launchd)
        return (SYSTEMCTL(self, unit, "show", "--property=Version") ||
                error_wrap(self->error, "systemd does not answer (without it, have the boot run "
                                        "`fourwire up --detach`)")) &&
               write_file(self, unit) && SYSTEMCTL(self, unit, "daemon-reload") &&
               SYSTEMCTL(self, unit, "enable", unit->name);
    if (!LAUNCHCTL(self, unit, "enable", unit->name))
        return !unit->needs_root &&
               error_wrap(self->error, "log in at this Mac's screen first, or pass --boot");
    return write_file(self, unit);
}

/* `bootout` returns before the job has gone, and fails if there was none. */
static bool unload(const struct manager *self, const struct unit *unit)
{
    struct clock_countdown countdown = clock_countdown(UNLOAD_WAIT_MS);
    bool asked = LAUNCHCTL(self, unit, "bootout", unit->name);
    while (MANAGER_RUN(self, false, "launchctl", "print", unit->name)) {
        if (!clock_countdown_step(&countdown))
            return asked && error_fail(self->error, CAUSE_TIMED_OUT, "launchd has not stopped %s",
                                       unit->name);
        clock_sleep_ms(RETRY_MS);
    }
    return true;
}

bool manager_restart(const struct manager *self, const struct unit *unit)
{
    if (!self->launchd)
        return SYSTEMCTL(self, unit, "restart", unit->name);
    if (!unload(self, unit))
        return false;
    /* launchd holds on to a label for some seconds, and does not always act on RunAtLoad. */
    for (int tries = 1; !LAUNCHCTL(self, unit, "bootstrap", unit->scope, unit->path); tries++) {
        if (tries == LOAD_TRIES)
            return false;
        clock_sleep_ms((int64_t)2 * RETRY_MS);
    }
    LAUNCHCTL(self, unit, "kickstart", unit->name);
    return true;
}

bool manager_remove(const struct manager *self, const struct unit *unit)
{
    if (self->launchd ? !unload(self, unit)
                      : !SYSTEMCTL(self, unit, "disable", "--now", unit->name))
        return false;
    if (unit->needs_root ? !manager_copy_as_root(self, NULL, unit->path, NULL)
                         : !file_remove(unit->path, self->error))
        return false;
    if (!self->launchd)
        SYSTEMCTL(self, unit, "reset-failed", unit->name);
    return self->launchd || SYSTEMCTL(self, unit, "daemon-reload");
}

bool manager_runs(const struct manager *self, const struct unit *unit, unsigned long long pid)
{
    const char *said = self->launchd ? MANAGER_RUN(self, false, "launchctl", "print", unit->name)
                                     : SYSTEMCTL(self, unit, "show", "-pMainPID", unit->name);
    return said && strstr(said, arena_format(self->arena, "%s%llu\n",
                                             self->launchd ? "pid = " : "MainPID=", pid));
}

bool manager_linger(const struct manager *self, const char *user)
{
    return MANAGER_RUN(self, false, "loginctl", "--no-ask-password", "enable-linger", user) ||
           MANAGER_RUN(self, true, "loginctl", "enable-linger", user);
}
