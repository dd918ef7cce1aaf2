/* No wake-up is lost, because both ends write first and read second, sequentially consistent: a
 * sleeper writes what it waits for and then reads the counters, and the other end moves its
 * counter and then reads what is waited for. At least one of them sees the other's write. */
#include "lib/ipc/ring.h"

#include <errno.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/shared.h"
#include "lib/os/socket.h"

#define RING_VERSION 1
#define CACHE_LINE 128
#define HEADER_SIZE ((size_t)64 * 1024) /* a whole page on every machine */
#define MEMORY_SIZE (HEADER_SIZE + 2 * RING_SIZE)
#define MAPPED_SIZE (HEADER_SIZE + 4 * RING_SIZE)

/* What one end tells the other. */
struct end {
    alignas(CACHE_LINE) _Atomic uint64_t produced;
    _Atomic uint64_t consumed;
    alignas(CACHE_LINE) _Atomic uint64_t awaited; /* readable << 32 | writable; 0 while awake */
};

struct header {
    uint64_t version;
    struct end ends[2];
};

struct ring {
    struct header *header;
    struct end *ours, *theirs;
    uint8_t *in, *out;
    uint64_t produced, consumed; /* the copies that the other end cannot touch */
    int wakeup;
    bool gone;
};

static bool map_at(uint8_t *at, size_t size, int memory, size_t offset)
{
    return mmap(at, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, memory, (off_t)offset) !=
           MAP_FAILED;
}

static uint8_t *map_all(int memory, struct error *error)
{
    uint8_t *base = mmap(NULL, MAPPED_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint8_t *first = base == MAP_FAILED ? NULL : base + HEADER_SIZE;
    /* Header, A; A, B; B. */
    if (first && map_at(base, HEADER_SIZE + RING_SIZE, memory, 0) &&
        map_at(first + RING_SIZE, 2 * RING_SIZE, memory, HEADER_SIZE) &&
        map_at(first + 3 * RING_SIZE, RING_SIZE, memory, HEADER_SIZE + RING_SIZE))
        return base;
    error_system(error, "cannot map a stream's shared memory");
    if (first)
        munmap(base, MAPPED_SIZE);
    return NULL;
}

static struct ring *open_end(void *base, size_t side, int wakeup)
{
    struct ring *ring = memory_zeroed(sizeof *ring);
    ring->header = base;
    ring->ours = &ring->header->ends[side];
    ring->theirs = &ring->header->ends[1 - side];
    ring->out = (uint8_t *)base + HEADER_SIZE + side * 2 * RING_SIZE;
    ring->in = (uint8_t *)base + HEADER_SIZE + (1 - side) * 2 * RING_SIZE;
    ring->wakeup = wakeup;
    return ring;
}

struct ring *ring_create(int wakeup, int *memory, struct error *error)
{
    *memory = shared_create(MEMORY_SIZE);
    if (*memory < 0) {
        error_system(error, "cannot make a stream's shared memory");
        return NULL;
    }
    uint8_t *base = map_all(*memory, error);
    if (!base) {
        close(*memory);
        *memory = -1;
        return NULL;
    }
    struct ring *ring = open_end(base, 0, wakeup);
    ring->header->version = RING_VERSION;
    return ring;
}

struct ring *ring_attach(int wakeup, int memory, struct error *error)
{
    if (shared_is_fixed(memory, MEMORY_SIZE)) {
        void *base = map_all(memory, error);
        if (!base)
            return NULL;
        if (((struct header *)base)->version == RING_VERSION)
            return open_end(base, 1, wakeup);
        munmap(base, MAPPED_SIZE);
    }
    error_set(error, FAULT_FAILED,
              "the gateway passed memory of another layout; after an upgrade, run "
              "`fourwire down` and `fourwire up`");
    return NULL;
}

void ring_close(struct ring *ring)
{
    close(ring->wakeup);
    munmap(ring->header, MAPPED_SIZE);
    free(ring);
}

/* An impossible count ends the stream, for both ends. */
static size_t checked(struct ring *ring, uint64_t count)
{
    if (count <= RING_SIZE)
        return (size_t)count;
    shutdown(ring->wakeup, SHUT_RDWR);
    ring->gone = true;
    return 0;
}

const uint8_t *ring_readable(struct ring *ring, size_t *size)
{
    *size = checked(ring, ring->theirs->produced - ring->consumed);
    return ring->in + ring->consumed % RING_SIZE;
}

uint8_t *ring_writable(struct ring *ring, size_t *size)
{
    *size = checked(ring, RING_SIZE - (ring->produced - ring->theirs->consumed));
    return ring->out + ring->produced % RING_SIZE;
}

static bool is_met(uint64_t awaited, uint64_t readable, uint64_t writable)
{
    uint64_t to_read = awaited >> 32, to_write = awaited & UINT32_MAX;
    return (to_read && readable >= to_read) || (to_write && writable >= to_write);
}

static void wake(struct ring *ring)
{
    struct end *theirs = ring->theirs;
    uint64_t awaited = theirs->awaited;
    if (awaited &&
        is_met(awaited, ring->produced - theirs->consumed,
               RING_SIZE - (theirs->produced - ring->consumed)) &&
        atomic_exchange(&theirs->awaited, 0))
        socket_send(ring->wakeup, "", 1, false);
}

void ring_consume(struct ring *ring, size_t size)
{
    ring->consumed += size;
    ring->ours->consumed = ring->consumed;
    wake(ring);
}

void ring_produce(struct ring *ring, size_t size)
{
    ring->produced += size;
    ring->ours->produced = ring->produced;
    wake(ring);
}

static uint64_t at_most_all(size_t size)
{
    return size < RING_SIZE ? size : RING_SIZE;
}

bool ring_arm(struct ring *ring, size_t readable, size_t writable)
{
    uint64_t awaited = at_most_all(readable) << 32 | at_most_all(writable);
    ring->ours->awaited = awaited;
    ring_readable(ring, &readable);
    ring_writable(ring, &writable);
    if (!is_met(awaited, readable, writable))
        return true;
    ring->ours->awaited = 0;
    return false;
}

size_t ring_missing(const struct ring *ring)
{
    uint64_t awaited = at_most_all(ring->theirs->awaited >> 32);
    uint64_t readable = ring->produced - ring->theirs->consumed;
    return awaited > readable ? (size_t)(awaited - readable) : 0;
}

int ring_wakeup_fd(const struct ring *ring)
{
    return ring->wakeup;
}

bool ring_disarm(struct ring *ring, bool woken)
{
    ring->ours->awaited = 0;
    if (woken && !ring->gone) {
        char byte;
        ssize_t got = recv(ring->wakeup, &byte, 1, MSG_DONTWAIT);
        ring->gone = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    }
    return !ring->gone;
}
