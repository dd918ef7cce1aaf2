/* The control requests. Each function answers its request. */
#pragma once

#include "services/gateway/request.h"

void answer_health(struct request *request);
void answer_hello(struct request *request);
void answer_ticket(struct request *request);
void answer_join(struct request *request);
