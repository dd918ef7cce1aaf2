/* A two-way byte stream between the gateway and transfer, in shared memory, so that TLS plaintext
 * reaches transfer without passing through the kernel. Each direction is mapped twice in a row, so
 * whatever is readable or writable is contiguous. One thread at each end.
 *
 * `wakeup` is a connected, non-blocking Unix socket. It carries a byte only when the other end is
 * asleep, and its closing tells that the other end is gone. Neither end trusts the other's
 * counters. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

#define RING_SIZE ((size_t)512 * 1024) /* each way; more than the largest frame */

struct ring;

/* The gateway's end. `*memory` is for the other end, and the caller's to close. Both take over
 * `wakeup` on success. */
struct ring *ring_create(int wakeup, int *memory, struct error *error);
/* Transfer's end. `memory` stays the caller's. */
struct ring *ring_attach(int wakeup, int memory, struct error *error);
void ring_close(struct ring *ring);

const uint8_t *ring_readable(struct ring *ring, size_t *size);
void ring_consume(struct ring *ring, size_t size);
uint8_t *ring_writable(struct ring *ring, size_t *size);
void ring_produce(struct ring *ring, size_t size);

/* To sleep: ring_arm, then poll ring_wakeup_fd for input if it returned true, then ring_disarm. It
 * wakes once `readable` bytes can be read or `writable` bytes written; 0 leaves that side out.
 * ring_arm returns false if that holds already. ring_disarm returns false if the other end is gone;
 * what it wrote can still be read. */
bool ring_arm(struct ring *ring, size_t readable, size_t writable);
/* How many more bytes the other end is asleep waiting for; only a hint, and 0 if it is awake. */
size_t ring_missing(const struct ring *ring);
int ring_wakeup_fd(const struct ring *ring);
bool ring_disarm(struct ring *ring, bool woken);
