/* Sends datagrams along one path, in trains where it can. It learns what the kernel refuses there,
 * does without for a while, and then tries again. Threads may share one. */
#pragma once

#include "lib/os/udp.h"
#include "services/mesh/dataplane/tally.h"

struct courier {
    struct udp_path path;
    _Atomic size_t refused_step; /* trains of datagrams this large or larger */
    _Atomic int64_t refused_until_ns;
    _Atomic int64_t sourceless_until_ns; /* `path.local` is not this machine's any more */
};

/* Datagrams laid end to end. */
struct courier_load {
    const uint8_t *bytes;
    const uint16_t *sizes;
    size_t count;
};

void courier_init(struct courier *courier, const struct tunnel_path *path);
/* Takes from the front of `load` all that left or failed. Something stays only if `fd` is full. */
void courier_send(struct courier *courier, const struct udp_port *port, int fd,
                  struct courier_load *load, struct tally *tally, int64_t now_ns);
