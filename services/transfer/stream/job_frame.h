/* The part of a job's request that the peer learns, in the first frame of each stream. Both results
 * point into their arguments. */
#pragma once

#include "proto/frame.h"

struct msg_frame_job job_frame_of(const struct msg_job_request *request, uint64_t session);
/* `peer` is our label for the one that sent it. */
struct msg_job_request job_frame_request(const struct msg_frame_job *job_frame, const char *peer);
