/* One listening socket for each interface that is not ignored, bound to that interface, so that the
 * socket which accepts a connection tells the wire that it came through. Where the system does not
 * filter so, there is one for each address, and a connection may be `unproven`. For the loop's
 * thread. */
#pragma once

#include "lib/os/loop.h"
#include "services/gateway/admission.h"

struct listeners;
/* Takes over `fd`, which is non-blocking. */
typedef void listeners_fn(void *context, int fd, const struct conn_info *info);

struct listeners *listeners_new(struct loop *loop, listeners_fn *fn, void *context);
void listeners_free(struct listeners *listeners);

/* Fails, and changes nothing, if another program listens there. */
bool listeners_set_port(struct listeners *listeners, uint16_t port, struct error *error);
/* A socket that cannot be opened is logged and tried again. */
void listeners_follow(struct listeners *listeners, const struct msg_view *view);
void listeners_describe(const struct listeners *listeners, struct msg_gateway_state *out,
                        struct arena *arena);
