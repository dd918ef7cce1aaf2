/* Classifies received datagrams, and decrypts and checks those that are ESP (RFC 3948 2, RFC 4303
 * 3.4). */
#pragma once

#include "services/mesh/dataplane/batch.h"

void esp_input_run(struct batch *batch, const struct udp_received *received);
