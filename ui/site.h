/* The HTTP server of the status page. */
#pragma once

#include "lib/ipc/ipc.h"
#include "ui/guard.h"

#define SITE_CONNECTIONS 32
#define SITE_IDLE_SECONDS 10

struct site {
    const struct home *home;
    struct ipc *ipc;
    const char *name; /* the node's */
    char token[GUARD_TOKEN_LENGTH + 1];
    uint16_t port; /* 0 becomes the one that was free */
    struct MHD_Daemon *server;
};

/* Serves on 127.0.0.1, from threads of its own, until site_close. */
bool site_open(struct site *site, struct error *error);
void site_close(struct site *site);
