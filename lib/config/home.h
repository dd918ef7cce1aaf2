/* Where a node keeps its files: all under --home or $FOURWIRE_HOME, else in the XDG folders. */
#pragma once

#include <limits.h>

#include "lib/base/error.h"

#define HOME_PATH_MAX 1024

/* In the data folder. */
#define HOME_KEY "key.pem"
#define HOME_CERTIFICATE "cert.pem"
#define HOME_MESH_KEY "mesh-key.pem"
#define HOME_PEERS "peers.json"
#define HOME_REMOVED_PEERS "removed-peers.json" /* in the same format */
#define HOME_PEERS_LOCK "peers.lock"
#define HOME_METRICS_TOKEN "ui.token"

/* Every path is absolute. */
struct home {
    char root[HOME_PATH_MAX];   /* "" under XDG */
    char config[HOME_PATH_MAX]; /* the config file */
    char data[HOME_PATH_MAX];   /* key, certificate, peers */
    char state[HOME_PATH_MAX];  /* logs, journals, caches */
    char run[HOME_PATH_MAX];    /* sockets and locks; mode 0700 */
    char inbox[HOME_PATH_MAX];  /* unless the config names another */
};

/* `option` is the value of --home, or NULL. Touches no file. */
bool home_find(struct home *home, const char *option, struct error *error);
/* Makes every folder but the inbox, and checks that the run folder is this user's alone. */
bool home_prepare(const struct home *home, struct error *error);

/* Returned by value, for use as an argument: home_file(home->data, HOME_KEY).path */
struct home_path {
    char path[HOME_PATH_MAX + NAME_MAX + 2];
};
struct home_path home_file(const char *folder, const char *name);
