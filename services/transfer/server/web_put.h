/* `PUT /v1/files`: a new file, which gets its name only when all of the body is durable. */
#pragma once

#include "services/transfer/server/web_exchange.h"

/* Gives the gateway its answer, whether this fails or not. */
bool web_put(struct web_exchange *self);
