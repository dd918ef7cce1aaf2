/* The config file. A loaded config never changes and is counted, so threads may share one. */
#pragma once

#include "lib/base/log.h"
#include "lib/config/home.h"
#include "lib/config/jobconfig.h"
#include "lib/config/meshconfig.h"
#include "proto/schema.h"
#include "proto/wire.h"

#define CONFIG_BYTES_MAX (1 << 20)
#define CONFIG_PORT 5201
#define CONFIG_NOBODY "none"    /* as a share's `peers` */
#define CONFIG_NAME_FILE "name" /* in the data folder: the default for [node] name */

/* A line of [links]. */
struct config_link {
    const char *pattern; /* an interface name, a glob or a subnet */
    enum wire wire;
    unsigned line;
};

/* A line of [shares], with what its [share NAME] section adds. */
struct config_share {
    const char *name;
    const char *path; /* absolute */
    bool writable;
    struct strings peers; /* empty for every paired peer; ask config_share_admits */
};

struct config {
    const char *name; /* this node's */
    uint16_t port;
    bool encrypt_always;
    bool owners;       /* a job with --owners may set them here */
    bool is_public;    /* callers may have public addresses */
    const char *inbox; /* absolute */
    enum log_level log_level;
    uint64_t ticket_lifetime;  /* seconds */
    uint64_t retry;            /* seconds for which a job waits with no wire */
    uint64_t keep_partials;    /* seconds */
    uint64_t keep_trash;       /* seconds */
    struct config_link *links; /* in the file's order; a repeated pattern appears once */
    size_t link_count;
    struct config_share *shares;
    size_t share_count;
    struct jobconfigs jobs;
    struct meshconfig mesh;

    struct arena arena;
    atomic_uint holders;
};

/* A missing file gives the defaults. A mistake fails with FAULT_USAGE and names its line. */
struct config *config_load(const struct home *home, struct error *error);
/* The same for a file's contents, which have a NUL after their `size` bytes. */
struct config *config_parse(const struct home *home, const char *text, size_t size,
                            struct error *error);
struct config *config_hold(struct config *config);
void config_release(struct config *config);

/* In any letter case; NULL if there is none. */
const struct config_share *config_find_share(const struct config *config, const char *name);
bool config_share_admits(const struct config_share *share, const char *peer);
/* The first section that gives something to a peer of that name, such as "[share film]"; or NULL.
 */
const char *config_granted_to(const struct config *config, const char *peer, struct arena *arena);
