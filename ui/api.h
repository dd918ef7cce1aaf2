/* What the page asks of the node. Every change to files on a peer, to jobs, shares and peers is a
 * `fourwire` command, so the page checks and does exactly what the command does. */
#pragma once

#include <jansson.h>

#include "lib/ipc/ipc.h"
#include "ui/commands.h"

#define API_INPUT_MAX 16384 /* of the text that comes with a command, such as an invitation */

struct api {
    const struct home *home;
    struct ipc *ipc;
    const char *name; /* the node's */
    struct commands commands;
};

struct api_request {
    struct api *api;
    const char *peer;   /* the parameter of that name, or NULL */
    const json_t *body; /* of a POST */
    struct arena arena;
    struct error error;
    /* The answer is one of these. */
    struct buffer text;
    struct command *command;
};

bool api_state(struct api_request *request);
bool api_route(struct api_request *request);
bool api_metrics(struct api_request *request);
bool api_places(struct api_request *request);
/* {"path": …} */
bool api_list_folder(struct api_request *request);
bool api_make_folder(struct api_request *request);
/* {"method": …, "request": {…}}, for the few methods of transfer that no command prints whole. */
bool api_call(struct api_request *request);
/* As ui/command_line.h says, with "input" for text on its standard input, or "size" for so many
 * bytes that another request brings. */
bool api_run(struct api_request *request);
