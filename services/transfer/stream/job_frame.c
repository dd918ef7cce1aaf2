#include "services/transfer/stream/job_frame.h"

#include <string.h>

#include "proto/job.h"

/* The fields that the two messages share. Listed, because a peer may set these and no others. */
#define SHARED(from)                                                                            \
    .id = (from)->id, .action = (from)->action, .remote = (from)->remote, .pipe = (from)->pipe, \
    .overwrite = (from)->overwrite, .checksum = (from)->checksum, .dry_run = (from)->dry_run,   \
    .exclude = (from)->exclude, .limit = (from)->limit, .retry = (from)->retry,                 \
    .options = (from)->options, .sources = (from)->sources, .paths = (from)->paths

struct msg_frame_job job_frame_of(const struct msg_job_request *request, uint64_t session)
{
    struct msg_frame_job job_frame = {
        .version = FRAME_VERSION, .session = session, SHARED(request)};
    /* Only the end that walks the source needs them. */
    if (job_action(request->action) == ACTION_SEND)
        job_frame.exclude.count = job_frame.paths.count = job_frame.sources.count = 0;
    if (request->sources.count == 1 && !strpbrk(request->remote, "*?["))
        job_frame.sources.count = 0;
    return job_frame;
}

struct msg_job_request job_frame_request(const struct msg_frame_job *job_frame, const char *peer)
{
    return (struct msg_job_request){.peer = peer, SHARED(job_frame)};
}
