/* The process's one connection to fourwire-mesh-helper. For one thread. */
#pragma once

#include "lib/base/error.h"
#include "lib/os/mesh_helper.h"

/* Connects if need be, and waits for the answer. `what` names the request in the error, and
 * `*passed` gets the answer's descriptor unless `passed` is NULL. Fails with CAUSE_PERMISSION if
 * no helper is installed for this user, and with CAUSE_LOCKED if it serves another mesh. */
bool helper_client_ask(struct mesh_helper_request *request, int *passed, const char *what,
                       struct error *error);
/* A helper that has restarted knows nothing of this TUN, so the TUN then polls as hung up. -1 for
 * none. */
void helper_client_set_tun(int fd);
/* Gives up the lock, the TUN and forwarding. */
void helper_client_close(void);
