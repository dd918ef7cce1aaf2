/* The page is a program of its own, so that no other command pays for loading an HTTP server. */
#include <unistd.h>

#include "cli/command.h"
#include "lib/os/spawn.h"

static bool run(struct invocation *self)
{
    uint64_t port = 0;
    char program[PATH_MAX] = "";
    if (!command_number(self, "port", 0, UINT16_MAX, &port))
        return false;
    char *argv[5] = {program, arena_format(&self->arena, "--port=%u", (unsigned)port)};
    char **next = argv + 2;
    if (*self->home.root)
        *next++ = arena_format(&self->arena, "--home=%s", self->home.root);
    if (self->json)
        *next = "--json";
    if (spawn_sibling("fourwire-ui", program))
        execv(program, argv);
    return error_system(&self->error, "cannot run %s", program);
}

static const struct command_option options[] = {
    {.name = "port", .value = "PORT", .help = "Listen on this port, rather than on a free one"},
    {0}};

const struct command command_ui = {
    .name = "ui",
    .summary = "Serve a page that moves files and shows the wires",
    .details = "Prints the page's address, and serves it and /metrics on 127.0.0.1 until Ctrl-C. "
               "The page pairs, browses, copies, mirrors and offloads, and shows the wires. Its "
               "address holds a token that is new at each run. /metrics takes the one in ui.token, "
               "which allows nothing else.",
    .examples = "fourwire ui\n"
                "ssh -t -L 9201:127.0.0.1:9201 nas fourwire ui --port 9201",
    .options = options,
    .run = run,
};
