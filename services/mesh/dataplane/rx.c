#include "services/mesh/dataplane/rx.h"

#include "services/mesh/dataplane/esp_input.h"
#include "services/mesh/dataplane/gso.h"

/* A batch stays in a core's own cache from the read to the send. */
#define FULL_BYTES ((size_t)120 * 1024)
#define READS_MAX 64
#define READ_SIZE (sizeof(struct gso_header) + 40 + GSO_BYTES_MAX)
#define UDP_BATCHES_MIN 2

/* The kernel's queues are first in, first out, so when the workers cannot keep up, drops slow the
 * senders down long before those fill. A worker that was merely late catches up in fewer
 * batches. */
#define STANDING_BATCHES 16
#define STANDING_NS INT64_C(5000000)

_Static_assert(sizeof(struct gso_header) == TUN_HEADER_SIZE, "the TUN's header");

static void begin(struct batch *batch, struct rx_source *source, bool full)
{
    batch_begin(batch, &source->order);
    source->full_batches = full ? source->full_batches + 1 : 0;
    bool late = source->full_batches > STANDING_BATCHES;
    batch->congested = codel_should_drop(&source->codel, late, batch->now_ns, STANDING_NS);
}

static void forward_segments(struct batch *batch, const uint8_t *bytes, size_t size)
{
    struct gso_split split;
    if (!gso_split_start(&split, bytes, size)) {
        counters_add_drop(&batch->plane->counters, FORWARD_MALFORMED);
        return;
    }
    struct batch_way way;
    bool follows = false;
    while ((size = gso_split_next_size(&split))) {
        batch_reserve(batch, 1, size);
        uint8_t *packet = batch_alloc(batch, size);
        gso_split_next(&split, packet);
        if (follows)
            batch_add(batch, way, packet, size);
        else if ((follows = batch_forward(batch, FORWARD_HOST, packet, size)))
            way = batch_last_way(batch);
    }
}

static bool run_tun(struct batch *batch, struct rx_source *source)
{
    uint8_t *input = batch->buffers->input;
    size_t ends[READS_MAX], count = 0, used = 0;
    pthread_mutex_lock(&source->reading);
    for (ssize_t size; count < READS_MAX && used < FULL_BYTES &&
                       (size = tun_read(source->fd, input + used, READ_SIZE)) > 0;)
        ends[count++] = used += (size_t)size < READ_SIZE ? (size_t)size : READ_SIZE;
    bool full = count == READS_MAX || used >= FULL_BYTES;
    if (count)
        begin(batch, source, full);
    pthread_mutex_unlock(&source->reading);
    for (size_t i = 0, start = 0; i < count; start = ends[i++])
        forward_segments(batch, input + start, ends[i] - start);
    if (count)
        batch_finish(batch);
    return full;
}

/* How many UDP batches of this size make FULL_BYTES. */
static size_t fitting_count(const struct udp_received *received, size_t count)
{
    size_t largest = 1;
    for (size_t i = 0; i < count; i++)
        if (received[i].batch.size > largest)
            largest = received[i].batch.size;
    size_t fitting = FULL_BYTES / largest;
    return fitting < UDP_BATCHES_MIN   ? UDP_BATCHES_MIN
           : fitting > UDP_BATCHES_MAX ? UDP_BATCHES_MAX
                                       : fitting;
}

static bool run_socket(struct batch *batch, struct rx_source *source)
{
    struct udp_received received[UDP_BATCHES_MAX];
    pthread_mutex_lock(&source->reading);
    size_t asked = source->receive_count ? source->receive_count : UDP_BATCHES_MIN;
    size_t count = udp_receive(source->fd, batch->buffers->input, received, asked);
    if (count) {
        size_t fitting = fitting_count(received, count);
        source->receive_count = fitting < 2 * count ? fitting : 2 * count;
        begin(batch, source, count == asked);
    }
    pthread_mutex_unlock(&source->reading);
    for (size_t i = 0; i < count; i++)
        esp_input_run(batch, &received[i], source->added.number);
    if (count)
        batch_finish(batch);
    return count == asked;
}

bool rx_run(struct batch *batch, struct rx_source *source)
{
    return source->is_tun ? run_tun(batch, source) : run_socket(batch, source);
}
