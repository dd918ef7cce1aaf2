/* fourwire-ui: the page and /metrics. `fourwire ui` runs it. */
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/os/random.h"
#include "ui/http_server.h"

#define HOME_METRICS_TOKEN_MAX 256

struct options {
    const char *home;
    uint64_t port;
    bool json;
};

/* Kept in a file, so that a Prometheus job outlives a restart. */
static bool load_metrics_token(const struct home *home, struct http_server *server,
                               struct error *error)
{
    struct home_path file = home_file(home->data, HOME_METRICS_TOKEN);
    struct buffer text = {0};
    uint8_t bytes[AUTH_TOKEN_BYTES];
    bool ok = file_read(file.path, HOME_METRICS_TOKEN_MAX, &text, error);
    if (ok) {
        char *line = (char *)text.data;
        line[strcspn(line, "\r\n")] = '\0';
        ok = text_unhex(bytes, sizeof bytes, line) ||
             error_set(error, FAULT_USAGE, "%s is not a token; remove it to get a new one",
                       file.path);
        text_copy(server->metrics_token, sizeof server->metrics_token, line);
    } else if (error->cause == CAUSE_NOT_FOUND) {
        random_hex(server->metrics_token, sizeof server->metrics_token);
        ok = file_replace(file.path, server->metrics_token, strlen(server->metrics_token), 0600,
                          error);
    }
    buffer_free(&text);
    return ok;
}

static bool serve(struct http_server *server, bool json, struct error *error)
{
    sigset_t ends;
    sigemptyset(&ends);
    sigaddset(&ends, SIGINT);
    sigaddset(&ends, SIGTERM);
    sigaddset(&ends, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &ends, NULL);
    signal(SIGPIPE, SIG_IGN);
    /* If our caller ignores this, so do we, and the commands' exit codes would be thrown away. */
    signal(SIGCHLD, SIG_DFL);
    random_hex(server->token, sizeof server->token);
    if (!http_server_open(server, error))
        return false;
    printf(json ? "{\"ok\": true, \"url\": \"http://127.0.0.1:%u/#token=%s\"}\n"
                : "http://127.0.0.1:%u/#token=%s\n",
           server->port, server->token);
    fflush(stdout);
    if (!json)
        fprintf(
            stderr,
            "Open that address, and keep it to yourself. Ctrl-C stops the page; its jobs go on.\n");
    int number;
    sigwait(&ends, &number);
    http_server_close(server);
    return true;
}

static bool run(const struct options *options, struct error *error)
{
    struct home home;
    struct http_server server = {
        .api = {.home = &home, .commands = {.home = &home, .lock = PTHREAD_MUTEX_INITIALIZER}},
        .port = (uint16_t)options->port};
    if (!home_find(&home, options->home, error) || !home_prepare(&home, error) ||
        !load_metrics_token(&home, &server, error))
        return false;
    struct config *config = config_load(&home, error);
    if (!config)
        return false;
    server.api.name = config->name;
    server.api.ipc = ipc_open(&home, error);
    bool ok = server.api.ipc && serve(&server, options->json, error);
    if (server.api.ipc)
        ipc_close(server.api.ipc);
    config_release(config);
    return ok;
}

static int usage(FILE *out, int code)
{
    fprintf(out, "usage: fourwire-ui [--home DIR] [--port PORT] [--json]\n\n"
                 "Serves the page and /metrics on 127.0.0.1. `fourwire ui` runs it.\n");
    return code;
}

int main(int argc, char **argv)
{
    static const struct option known[] = {
        {"home", required_argument, NULL, 'H'}, {"port", required_argument, NULL, 'p'},
        {"json", no_argument, NULL, 'j'},       {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},    {0}};
    struct options options = {0};
    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 'h')
            return usage(stdout, 0);
        if (option == 'V')
            return printf("fourwire-ui %s\n", FOURWIRE_VERSION) < 0;
        if (option == 'H')
            options.home = optarg;
        else if (option == 'j')
            options.json = true;
        else if (option != 'p' || !text_number(optarg, 0, UINT16_MAX, &options.port))
            return usage(stderr, FAULT_USAGE);
    }
    if (optind < argc)
        return usage(stderr, FAULT_USAGE);
    struct error error;
    if (run(&options, &error))
        return 0;
    struct arena arena = {0};
    fprintf(stderr, "fourwire: %s\n", text_printable(&arena, error.text));
    arena_free(&arena);
    return error.fault == FAULT_USAGE ? FAULT_USAGE : FAULT_FAILED;
}
