/* The bytes of one stream, whichever way they travel: a plain socket, a TLS connection that this
 * node dialled, or memory shared with the gateway, which holds the TLS connection. Nothing blocks
 * but channel_wait. For one thread, except channel_progress. */
#pragma once

#include <openssl/types.h>
#include <sys/types.h>

#include "lib/ipc/ring.h"
#include "proto/schema.h"

struct channel;

/* Each takes over its arguments. `ssl` is NULL for a plain socket. */
struct channel *channel_over_socket(int fd, SSL *ssl);
struct channel *channel_over_ring(struct ring *ring);
void channel_close(struct channel *channel);

/* What has arrived and is not yet consumed; valid until the next fill or consume. */
struct blob channel_peek(struct channel *channel);
void channel_consume(struct channel *channel, size_t size);
/* Tries to bring what has arrived up to `want` bytes, at most FRAME_MAX. Returns 1 if it has, 0 if
 * not yet, and -1 if it never will. */
int channel_fill(struct channel *channel, size_t want);

/* Each returns how much was taken, 0 if there is no room now, or -1 if the stream is broken. `more`
 * says that other bytes follow at once. */
ssize_t channel_write(struct channel *channel, const uint8_t *bytes, size_t size, bool more);
/* Sends what TLS has gathered. Returns 1 when nothing is left, else like channel_write. */
int channel_push(struct channel *channel);
bool channel_can_send_files(const struct channel *channel);
/* Also -1, with errno ENODATA, if the file has shrunk. */
ssize_t channel_send_file(struct channel *channel, int file, uint64_t offset, size_t size);

/* Sleeps until `want` bytes may have arrived (0: ignore input), there is room (if `writing`),
 * `wakeup` is signalled, or `ms` pass. Clears `wakeup`. */
void channel_wait(struct channel *channel, size_t want, bool writing, int wakeup, int ms);

/* A number that moves while TCP gets anything across; always 0 for shared memory. */
uint64_t channel_progress(const struct channel *channel);
