/* `GET` and `HEAD /v1/files`: a file in a share, or one range of it. */
#pragma once

#include "services/transfer/server/web_exchange.h"

/* Gives the gateway its answer, whether this fails or not. */
bool web_get(struct web_exchange *self);
