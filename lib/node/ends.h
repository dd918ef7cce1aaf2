/* The two ends of a copy, from what a person typed to a job's request. Each end is on a peer or on
 * this machine; docs/ends.md has the rules. */
#pragma once

#include "lib/config/home.h"
#include "proto/messages.h"

struct ends {
    const struct home *home;
    struct strings sources;  /* none if the source is a pipe */
    const char *destination; /* NULL if it is a pipe */
    /* As `get` reads them: a source is on a peer unless it is plainly a path, and the destination
     * is here unless it plainly names a peer. Otherwise the reverse, as `send` does. */
    bool fetching;
};

/* Sets `action`, `peer`, `remote`, `local`, `from_peer` and `sources`. A relative path starts from
 * the working folder. Whether the sources exist is not checked, nor whether `peer` is paired. */
bool ends_read(const struct ends *ends, struct msg_job_request *request, struct arena *arena,
               struct error *error);
