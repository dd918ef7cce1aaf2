/* Answers a peer's `verify`, `examine` or `record` on its one stream, as a job of this node. */
#pragma once

#include "services/transfer/server/inbound.h"
#include "services/transfer/stream/stream.h"

bool folder_server_takes(enum action action);
/* The caller has checked the ticket's rights. Fails only if it refuses, having sent nothing. */
bool folder_server_serve(struct inbound *inbound, struct stream *stream,
                         const struct msg_frame_job *job_frame, struct error *error);
