/* The HTTP server of the status page. */
#pragma once

#include "lib/ipc/ipc.h"
#include "ui/auth.h"

#define HTTP_SERVER_CONNECTIONS 32
#define HTTP_SERVER_IDLE_SECONDS 10

struct http_server {
    const struct home *home;
    struct ipc *ipc;
    const char *name; /* the node's */
    char token[AUTH_TOKEN_LENGTH + 1];
    uint16_t port; /* 0 becomes the one that was free */
    struct MHD_Daemon *daemon;
};

/* Serves on 127.0.0.1, from threads of its own, until http_server_close. */
bool http_server_open(struct http_server *server, struct error *error);
void http_server_close(struct http_server *server);
