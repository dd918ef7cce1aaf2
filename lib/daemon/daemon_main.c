/* Apart from daemon.c, so that the command, which runs the supervisor, does not load libseccomp. */
#include <getopt.h>
#include <stdio.h>

#include "lib/base/log.h"
#include "lib/daemon/daemon.h"
#include "lib/os/process.h"
#include "lib/os/spawn.h"

static int usage(const struct service *service, FILE *out, int code)
{
    fprintf(out,
            "usage: fourwire-%s [--home DIR]\n\n%s\n"
            "It runs in the foreground and logs to standard error. `fourwire up` starts it.\n",
            service->name, service->summary);
    return code;
}

int daemon_main(int argc, char **argv, const struct service *service)
{
    static const struct option options[] = {{"home", required_argument, NULL, 'H'},
                                            {"help", no_argument, NULL, 'h'},
                                            {"version", no_argument, NULL, 'V'},
                                            {0}};
    const char *root = NULL;
    spawn_die_with_parent();
    process_raise_file_limit();
    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        if (option == 'V')
            return printf("fourwire-%s %s\n", service->name, FOURWIRE_VERSION) < 0;
        if (option != 'H')
            return option == 'h' ? usage(service, stdout, 0) : usage(service, stderr, FAULT_USAGE);
        root = optarg;
    }
    if (optind < argc)
        return usage(service, stderr, FAULT_USAGE);
    struct home home;
    struct error error;
    if (home_find(&home, root, &error))
        return daemon_run(&home, service, sandbox_is_wanted() ? sandbox_calls : NULL);
    log_open(service->name);
    log_error("%s", error.text);
    return (int)error.fault;
}
