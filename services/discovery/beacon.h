/* The datagram by which a node says "ask me again" to a link. No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "proto/messages.h"

#define BEACON_VERSION 1
#define BEACON_PORT 25201
#define BEACON_GROUP_IPV4 "239.255.52.1"
#define BEACON_GROUP_IPV6 "ff02::5201"
#define BEACON_BYTES_MAX 512

/* Appends to `out`. */
void beacon_encode(const struct msg_beacon *beacon, struct buffer *out);
/* False for anything but a whole beacon of this version. */
bool beacon_decode(struct blob bytes, struct msg_beacon *out, struct arena *arena);
