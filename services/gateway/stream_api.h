/* `GET /v1/stream`: the upgrade, the proofs, and passing the stream to transfer. */
#pragma once

#include "services/gateway/request.h"

/* Answers the request. request->upgraded is set once a 101 has gone out. */
void stream_api_answer(struct request *request);
/* After the 101, on the connection's thread. Returns when the gateway is done with the stream. */
void stream_api_run(struct request *request);
