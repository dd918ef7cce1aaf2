/* The thread that answers a survey. A step may take hours, and outlives the stream that asked for
 * it: a request that is repeated gets the same findings. Safe from any thread. */
#pragma once

#include "services/transfer/receiver/destination.h"
#include "services/transfer/stream/stream.h"

/* It starts its thread with the first request. */
struct survey_server *survey_server_new(struct destination *dest);
/* After every stream has left. */
void survey_server_free(struct survey_server *server);

/* Whether the destination holds anything that a survey could find. */
bool survey_server_has_work(const struct destination *dest);
/* Begins the request, unless it has begun already, and waits at most `ms`. VERDICT_DONE once the
 * findings have been put on the stream, VERDICT_PENDING to be called again, or a failure. */
enum verdict survey_server_answer(struct survey_server *server,
                                  const struct msg_frame_survey *request, struct stream *stream,
                                  int ms, struct error *error);
/* Like mirror_foresee; false in any other job. */
bool survey_server_foresee(struct survey_server *server, const char *path, enum verdict *verdict);
