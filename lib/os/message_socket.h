/* Connected Unix sockets that keep the bounds of messages, and can pass a descriptor with each.
 * The framing is the back end's, so messages must go through these calls. All descriptors close on
 * exec. On failure errno says why. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define MESSAGE_SOCKET_MAX 16384

/* Non-blocking. It is bound, connected and accepted like any Unix socket. -1 on failure. */
int message_socket_open(void);
/* `blocking` says whether sending waits for room. */
bool message_socket_pair(int ends[2], bool blocking);

/* Sends a whole message or none of it, with a copy of `passed` unless that is -1. Keep a passed
 * socket open until the other end has it: Darwin shuts one down that only a message refers to. */
bool message_socket_send(int fd, const void *bytes, size_t size, int passed);
/* Waits only for the rest of a message that has begun, and then for a second at most. Returns the
 * size of the next message, 0 if the other end has closed, or -1: EAGAIN if none is there, EMSGSIZE
 * if it was over `size`, EMFILE if its descriptor was lost. `*passed` is the caller's to close, or
 * -1; with `passed` NULL, a descriptor is closed. */
ssize_t message_socket_receive(int fd, void *out, size_t size, int *passed);
