/* caffeinate(8) holds the assertion, which spares every program the loading of IOKit. */
#include "lib/os/power.h"

#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int power_keep_awake(struct error *error)
{
    char watched[16];
    snprintf(watched, sizeof watched, "%d", getpid());
    char *const argv[] = {"/usr/bin/caffeinate", "-i", "-w", watched, NULL}, *const none[] = {NULL};
    posix_spawnattr_t attributes;
    pid_t child;
    int failure = posix_spawnattr_init(&attributes);
    if (!failure) {
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_CLOEXEC_DEFAULT);
        failure = posix_spawn(&child, argv[0], NULL, &attributes, argv, none);
        posix_spawnattr_destroy(&attributes);
    }
    if (!failure)
        return child;
    error_format(error, FAULT_FAILED, failure, "cannot run %s", argv[0]);
    return -1;
}

/* SIGKILL, as the child has our signal mask. An assertion ends with its process. */
void power_allow_sleep(int hold)
{
    if (kill(hold, SIGKILL) == 0)
        waitpid(hold, NULL, 0);
}
