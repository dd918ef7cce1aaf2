/* The page's HTTP server: who may ask, and how requests and answers travel. */
#pragma once

#include "ui/api.h"
#include "ui/auth.h"

#define HTTP_SERVER_CONNECTIONS 64
#define HTTP_SERVER_IDLE_SECONDS 10
#define HTTP_SERVER_BODY_MAX (32 << 20) /* of JSON; a dropped file has no limit */

struct http_server {
    struct api api;
    char token[AUTH_TOKEN_LENGTH + 1];         /* of this run */
    char metrics_token[AUTH_TOKEN_LENGTH + 1]; /* allows /metrics alone */
    uint16_t port;                             /* 0 becomes the one that was free */
    struct MHD_Daemon *daemon;
};

/* Serves on 127.0.0.1, from threads of its own, until http_server_close. */
bool http_server_open(struct http_server *server, struct error *error);
void http_server_close(struct http_server *server);
