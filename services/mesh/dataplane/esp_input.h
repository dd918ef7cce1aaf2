/* Classifies received datagrams, and decrypts and checks those that are ESP (RFC 3948 2, RFC 4303
 * 3.4). */
#pragma once

#include "services/mesh/dataplane/batch.h"

/* `local_port` is as in struct tunnel_path. */
void esp_input_run(struct batch *batch, const struct udp_received *received, uint16_t local_port);
/* One message of a TCP connection. Returns whether it was authentic ESP. */
bool esp_input_message(struct batch *batch, const struct tunnel_path *path, struct cursor message);
