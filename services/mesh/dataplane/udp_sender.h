/* Sends datagrams along one path, with UDP GSO where it can. It remembers what the kernel refuses
 * there, does without for a while, and then tries again. Threads may share one. */
#pragma once

#include "lib/os/udp.h"
#include "services/mesh/dataplane/counters.h"

struct udp_sender {
    struct udp_path path;
    _Atomic size_t refused_step; /* no GSO for datagrams this large or larger */
    _Atomic int64_t refused_until_ns;
    _Atomic int64_t sourceless_until_ns; /* `path.local` is not this machine's any more */
};

/* Datagrams laid end to end. */
struct udp_sender_load {
    const uint8_t *bytes;
    const uint16_t *sizes;
    size_t count;
    const uint8_t *ecn; /* for each one's IP header, or NULL */
};

/* Removes the first `count`, which are `bytes` long together. */
static inline void udp_sender_skip(struct udp_sender_load *load, size_t count, size_t bytes)
{
    *load = (struct udp_sender_load){load->bytes + bytes, load->sizes + count, load->count - count,
                                     load->ecn ? load->ecn + count : NULL};
}

void udp_sender_init(struct udp_sender *sender, const struct tunnel_path *path);
/* Removes from the front of `load` all that was sent or failed. Some remain only if `fd` is
 * full. */
void udp_sender_send(struct udp_sender *sender, const struct udp_port *port, int fd,
                     struct udp_sender_load *load, struct counters *counters, int64_t now_ns);
