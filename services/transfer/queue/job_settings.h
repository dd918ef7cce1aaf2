/* From a [job] section to the request of one of its runs. */
#pragma once

#include "services/transfer/common/context.h"

/* Reads files, so it may block. `paths` are those that changed; none for the whole source. */
bool job_settings_request(const struct context *ctx, const struct config *config,
                          const struct jobconfig *job, struct strings paths,
                          struct msg_job_request *out, struct arena *arena, struct error *error);
/* Enough of a request to list the run until it has one. No I/O. */
struct msg_job_request job_settings_outline(const struct jobconfig *job, struct arena *arena);

struct digest job_settings_ends_digest(const struct jobconfig *job);
/* Whether a run of one would copy just as a run of the other. */
bool job_settings_copy_alike(const struct jobconfig *a, const struct jobconfig *b);
