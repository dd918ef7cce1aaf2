/* Whose program is at the other end of a TCP connection within this machine. */
#pragma once

#include <stdbool.h>

/* For an IPv4 connection that was accepted on the loopback address: true if another user made it,
 * or if its maker has closed it. On Linux, root is no other user. False on a system that shows no
 * connection at all. It takes some milliseconds. */
bool loopback_is_anothers(int fd);
