/* Writes whole messages to a TCP connection (RFC 9329 3). It keeps the rest of one that the kernel
 * took only in part, and sends that first. No call blocks, and threads may share one. */
#pragma once

#include <pthread.h>

#include "lib/base/buffer.h"
#include "services/mesh/dataplane/udp_sender.h"

#define TCP_SENDER_WAITING_MAX ((size_t)32 * 1024)

struct tcp_sender {
    int fd;
    pthread_mutex_t lock;
    struct buffer waiting; /* under `lock` */
};

/* `fd` stays the caller's, and may still be connecting. The end that dialled sends the prefix. */
void tcp_sender_init(struct tcp_sender *sender, int fd, bool dialled);
void tcp_sender_destroy(struct tcp_sender *sender);

/* Removes from the front of `load` all that was taken or failed. Some remain only if the socket is
 * full. */
void tcp_sender_send(struct tcp_sender *sender, struct udp_sender_load *load,
                     struct counters *counters);
/* Takes one message even if the socket is full. False if too much waits. */
bool tcp_sender_queue(struct tcp_sender *sender, const uint8_t *bytes, size_t size);
/* False while bytes wait: call it again when the socket is writable. */
bool tcp_sender_flush(struct tcp_sender *sender);
