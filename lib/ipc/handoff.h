/* Passing descriptors to transfer, over a message socket in the run folder. Each stream or job
 * has a connection of its own, which starts with one `handoff` message.
 *
 * kind "stream", plain: the descriptor is the TCP socket, at the first byte of the first frame.
 *   Transfer closes the connection, and then the gateway closes its copy.
 * kind "stream", TLS: the descriptor is a ring's memory, and the connection its wakeup socket.
 * kind "put" or "get": the descriptor is a stream socket for the body, and transfer answers with
 *   `web_answer`. A put that is answered 100 goes on: the body, its end of file, `web_end`, and a
 *   second answer.
 * kind "attach": the descriptor, if any, is the command's pipe. The job ends when the connection
 *   closes. */
#pragma once

#include "lib/ipc/ipc.h"

/* Both return a non-blocking socket, or -1. Connecting fails with FAULT_DOWN if transfer is not
 * running. */
int handoff_listen(struct ipc *ipc, struct error *error);
int handoff_connect(struct ipc *ipc, struct error *error);

/* Sends one message, with a copy of `fd` unless that is -1. */
bool handoff_send(int connection, const struct schema *schema, const void *message, int fd,
                  struct error *error);
/* Takes one message without waiting; fails with CAUSE_WOULD_BLOCK if none is there, and
 * CAUSE_CLOSED after a hang-up. `*fd` is the caller's to close, or -1. */
bool handoff_receive(int connection, const struct schema *schema, void *message, int *fd,
                     struct arena *arena, struct error *error);
