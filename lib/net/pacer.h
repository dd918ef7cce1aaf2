/* Measures all of this process's streams to one address together, and from that sets the rate of
 * each and how much it may hold unsent. It has a thread while there are streams. Any thread may
 * call it, under any lock. */
#pragma once

#include <stdint.h>

#include "lib/base/address.h"

struct paced_socket;

/* NULL unless `fd` is a connected TCP socket. Remove it before it is closed. */
struct paced_socket *pacer_add(int fd);
/* Takes NULL too. */
void pacer_remove(struct paced_socket *socket);

struct pacer_view {
    /* When a queue last showed that the wire is full, on clock_ms; 0 for never. The second leaves
     * out what may have been only late acknowledgements. */
    int64_t last_full, last_surely_full;
    unsigned sockets;
};

struct pacer_view pacer_view(const struct address *address);
