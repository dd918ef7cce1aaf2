/* The limits on connections, and who gives way at each. A stranger is a caller from an address that
 * is not one of the regulars; it never takes a regular's place. For the loop. */
#pragma once

#include "services/gateway/connection.h"

/* Each may cut another connection to make room, and is false if there is none to be had. */
bool crowd_admits(struct gateway *gateway, const struct address *remote, bool stranger);
/* For a waiting connection that is about to get its threads and buffers. */
bool crowd_admits_request(struct connection *connection);

/* A TLS handshake costs the loop far more than it costs a caller to replay its first message. */
bool crowd_admits_handshake(const struct connection *connection);
