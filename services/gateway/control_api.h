/* The control requests. Each function answers its request. */
#pragma once

#include "services/gateway/request.h"

void control_api_health(struct request *request);
void control_api_hello(struct request *request);
void control_api_ticket(struct request *request);
void control_api_join(struct request *request);
