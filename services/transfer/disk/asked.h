/* The names that a command has asked a peer for, each of which may be a glob. The peer may send
 * nothing under any other. No I/O. */
#pragma once

#include "proto/messages.h"

/* The last names of the request's sources on a peer, joined by slashes; NULL if a path is bad. */
const char *asked_names(const struct msg_job_request *request, struct arena *arena,
                        struct error *error);
/* Whether a path from the peer is sound, and begins with one of `names`. With NULL, any may. */
bool asked_allows(const char *names, const char *path, struct error *error);
/* As a shell matches one name: a leading dot is matched only by a dot. */
bool asked_glob_matches(const char *glob, const char *name);
bool asked_is_glob(const char *text);
/* The request's sources on a peer. */
struct strings asked_sources(const struct msg_job_request *request);
