#include "services/mesh/dataplane/control_queue.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "lib/os/random.h"
#include "lib/os/wakeup.h"
#include "services/mesh/forward/forward.h"

#define SENDERS (FORWARD_SERVICE + 1)
#define KEPT_BYTES ((size_t)16 * 1024) /* of a buffer, that stay resident after it is read */

enum message_kind {
    MESSAGE_IKE,
    MESSAGE_PACKET,
    MESSAGE_ROAMED,
};

struct message {
    enum message_kind kind;
    unsigned from;
    struct tunnel_path path;
    int64_t arrived_ns;
    size_t size; /* of the bytes that follow */
};

struct message_buffer {
    uint8_t *bytes;
    size_t used;
    uint32_t used_by[SENDERS];
};

struct buffer_pair {
    struct message_buffer authenticated, ike;
};

/* The workers fill one pair of buffers while the loop reads the other. */
struct control_queue {
    struct loop *loop;
    struct dataplane_hooks hooks;
    int wakeup;
    uint64_t seed;
    pthread_mutex_t lock;
    struct buffer_pair pairs[2], *filling;
    bool signalled, broken;
};

static size_t footprint(const struct message *message)
{
    return (sizeof *message + message->size + alignof(struct message) - 1) &
           -alignof(struct message);
}

static void deliver(const struct dataplane_hooks *hooks, struct message_buffer *buffer)
{
    for (size_t at = 0; at < buffer->used;) {
        const struct message *message = (const void *)(buffer->bytes + at);
        const uint8_t *bytes = (const uint8_t *)(message + 1);
        if (message->kind == MESSAGE_IKE)
            hooks->ike(hooks->context, &message->path, bytes, message->size);
        else if (message->kind == MESSAGE_PACKET)
            hooks->packet(hooks->context, message->from, bytes, message->size, message->arrived_ns);
        else
            hooks->roamed(hooks->context, message->from, &message->path);
        at += footprint(message);
    }
    if (buffer->used > KEPT_BYTES)
        pages_release(buffer->bytes, buffer->used);
    if (buffer->used)
        *buffer = (struct message_buffer){.bytes = buffer->bytes};
}

static void on_wakeup(void *context)
{
    struct control_queue *queue = context;
    wakeup_clear(queue->wakeup);
    pthread_mutex_lock(&queue->lock);
    struct buffer_pair *full = queue->filling;
    queue->filling = &queue->pairs[full == &queue->pairs[0]];
    bool broken = queue->broken;
    queue->signalled = queue->broken = false;
    pthread_mutex_unlock(&queue->lock);
    deliver(&queue->hooks, &full->authenticated);
    deliver(&queue->hooks, &full->ike);
    if (broken)
        queue->hooks.broken(queue->hooks.context);
}

struct control_queue *control_queue_open(struct loop *loop, const struct dataplane_hooks *hooks,
                                         struct error *error)
{
    int wakeup = wakeup_open();
    if (wakeup < 0) {
        (void)error_system(error, "cannot make a wakeup descriptor");
        return NULL;
    }
    struct control_queue *queue = memory_zeroed(sizeof *queue);
    *queue = (struct control_queue){
        .loop = loop, .hooks = *hooks, .wakeup = wakeup, .filling = queue->pairs};
    random_bytes(&queue->seed, sizeof queue->seed);
    pthread_mutex_init(&queue->lock, NULL);
    for (size_t i = 0; i < COUNT_OF(queue->pairs); i++) {
        queue->pairs[i].authenticated.bytes = pages_map(CONTROL_QUEUE_ROOM);
        queue->pairs[i].ike.bytes = pages_map(CONTROL_QUEUE_ROOM);
    }
    loop_watch(loop, wakeup, on_wakeup, queue);
    return queue;
}

void control_queue_close(struct control_queue *queue)
{
    if (!queue)
        return;
    loop_unwatch(queue->loop, queue->wakeup);
    for (size_t i = 0; i < COUNT_OF(queue->pairs); i++) {
        pages_unmap(queue->pairs[i].authenticated.bytes, CONTROL_QUEUE_ROOM);
        pages_unmap(queue->pairs[i].ike.bytes, CONTROL_QUEUE_ROOM);
    }
    pthread_mutex_destroy(&queue->lock);
    wakeup_close(queue->wakeup);
    free(queue);
}

static bool enqueue(struct control_queue *queue, const struct message *message,
                    const uint8_t *bytes)
{
    bool is_ike = message->kind == MESSAGE_IKE;
    size_t size = footprint(message),
           share = is_ike ? CONTROL_QUEUE_ADDRESS_SHARE : CONTROL_QUEUE_PORT_SHARE;
    pthread_mutex_lock(&queue->lock);
    struct message_buffer *buffer = is_ike ? &queue->filling->ike : &queue->filling->authenticated;
    bool fits = buffer->used + size <= CONTROL_QUEUE_ROOM && buffer->used_by[message->from] < share;
    if (fits) {
        memcpy(buffer->bytes + buffer->used, message, sizeof *message);
        if (message->size)
            memcpy(buffer->bytes + buffer->used + sizeof *message, bytes, message->size);
        buffer->used += size;
        buffer->used_by[message->from] += size;
    }
    bool signalled = queue->signalled;
    queue->signalled = true;
    pthread_mutex_unlock(&queue->lock);
    if (!signalled)
        wakeup_signal(queue->wakeup);
    return fits;
}

bool control_queue_ike(struct control_queue *queue, const struct tunnel_path *path,
                       const uint8_t *bytes, size_t size)
{
    unsigned from = XXH64(path->remote.bytes, sizeof path->remote.bytes, queue->seed) % SENDERS;
    return enqueue(queue, &(struct message){MESSAGE_IKE, from, *path, .size = size}, bytes);
}

bool control_queue_packet(struct control_queue *queue, unsigned from, const uint8_t *packet,
                          size_t size, int64_t arrived_ns)
{
    return enqueue(queue, &(struct message){MESSAGE_PACKET, from, .arrived_ns = arrived_ns, size},
                   packet);
}

bool control_queue_roamed(struct control_queue *queue, unsigned tunnel,
                          const struct tunnel_path *path)
{
    return enqueue(queue, &(struct message){MESSAGE_ROAMED, tunnel, .path = *path}, NULL);
}

void control_queue_broken(struct control_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    queue->broken = true;
    pthread_mutex_unlock(&queue->lock);
    wakeup_signal(queue->wakeup);
}
