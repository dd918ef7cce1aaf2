#include "services/transfer/wire/greeting.h"

#include <string.h>

/* The fields that the two messages share. Listed, because a peer may set these and no others. */
#define SHARED(from)                                                                            \
    .id = (from)->id, .action = (from)->action, .remote = (from)->remote, .pipe = (from)->pipe, \
    .overwrite = (from)->overwrite, .checksum = (from)->checksum, .dry_run = (from)->dry_run,   \
    .exclude = (from)->exclude, .limit = (from)->limit, .retry = (from)->retry

struct msg_frame_job greeting_of(const struct msg_job_request *request, uint64_t session)
{
    struct msg_frame_job greeting = {.version = FRAME_VERSION, .session = session, SHARED(request)};
    /* Only the end that walks the source needs them. */
    if (strcmp(request->action, "send") == 0)
        greeting.exclude.count = 0;
    return greeting;
}

struct msg_job_request greeting_request(const struct msg_frame_job *greeting, const char *peer)
{
    return (struct msg_job_request){.peer = peer, SHARED(greeting)};
}
