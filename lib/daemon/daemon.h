/* What every service has in common: options, config, the lock, signals, IPC and the loop. A service
 * is a table of functions, all called on the loop's thread. */
#pragma once

#include "lib/config/config.h"
#include "lib/daemon/file_broker.h"
#include "lib/ipc/call.h"
#include "lib/os/sandbox.h"

/* Valid from `start` until `stop` returns. */
struct daemon {
    struct home home;
    struct config *config; /* replaced at each reload; another thread needs config_hold */
    struct loop *loop;
    struct ipc *ipc;
    struct events *events;
};

/* What a service may still do in its sandbox. Files and capabilities are given up before `start`,
 * calls after it. */
struct needs {
    unsigned rights;               /* of enum sandbox_right */
    struct file_broker_list files; /* without SANDBOX_FILES, those that its file broker serves */
};

struct service {
    const char *name;
    const char *summary; /* for --help */
    /* Returns the state that the others are given, or NULL. Calls are answered only afterwards. */
    void *(*start)(struct daemon *daemon, struct error *error);
    /* After SIGHUP or the `reload` call, with the new config in place, or the old one if the file
     * has a mistake. May be NULL. */
    bool (*reload)(void *state, struct error *error);
    /* A child process has ended. May be NULL. */
    void (*child)(void *state);
    /* Ends the service's threads and frees the state. What those threads post to the loop
     * meanwhile runs afterwards, unless this ends with loop_drain before it frees. */
    void (*stop)(void *state);
    const struct handler *handlers;
    const struct needs *needs; /* NULL leaves it unconfined */
};

/* Both return the exit code: 0 after SIGTERM, SIGINT or loop_stop, else the fault. */
int daemon_main(int argc, char **argv, const struct service *service);
/* `filter` is sandbox_calls, or NULL for no sandbox at all. */
int daemon_run(const struct home *home, const struct service *service, sandbox_filter *filter);
