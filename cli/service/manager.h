/* Gives a unit to systemd or launchd, through their commands. What needs root goes through sudo. */
#pragma once

#include "cli/service/unit.h"

struct manager {
    bool launchd;
    struct arena *arena;
    struct error *error;
};

/* `argv` begins with "sudo". Returns what the command printed, or NULL if it failed. */
const char *manager_run(const struct manager *self, bool as_root, const char *const *argv);
#define MANAGER_RUN(self, as_root, ...) \
    manager_run(self, as_root, (const char *const[]){"sudo", __VA_ARGS__, NULL})

/* Writes the unit's file, and has it start at the next login or boot. */
bool manager_enable(const struct manager *self, const struct unit *unit);
/* Starts it now, after ending a run that is under way. */
bool manager_restart(const struct manager *self, const struct unit *unit);
/* Stops it and removes its file. */
bool manager_remove(const struct manager *self, const struct unit *unit);
/* Whether the unit runs as that process. */
bool manager_runs(const struct manager *self, const struct unit *unit, unsigned long long pid);

/* Has systemd run a user's units from the boot on. */
bool manager_linger(const struct manager *self, const char *user);
/* Makes `to` a copy that only root can change; with `from` NULL, removes it. */
bool manager_copy_as_root(const struct manager *self, const char *from, const char *to,
                          const char *mode);
/* Replaces a file of root's in one step. */
bool manager_write_as_root(const struct manager *self, const char *path, const char *text);
