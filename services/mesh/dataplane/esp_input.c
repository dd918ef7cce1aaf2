#include "services/mesh/dataplane/esp_input.h"

#include "services/mesh/dataplane/flow.h"

#define ROAMED_EVERY_NS 100000000

struct esp_packet {
    const uint8_t *datagram;
    size_t size;
    uint32_t sequence;
    bool fresh;
    enum esp_result result;
    uint8_t *packet;
    size_t packet_size;
};

/* Consecutive datagrams of one child, which take its lock together. */
struct run {
    struct sa_table_entry *child;
    size_t count, bytes;
    struct esp_packet items[UDP_BATCH_DATAGRAMS];
};

static struct tunnel_path path_of(const struct udp_path *path)
{
    bool scoped = path->remote.family == AF_INET6 && address_is_link_local(&path->remote);
    return (struct tunnel_path){path->remote, path->port, path->local, scoped ? path->index : 0};
}

static void notice_roaming(struct batch *batch, unsigned number, const struct udp_path *received)
{
    struct dataplane_tunnel *tunnel = &batch->plane->tunnels[number];
    const struct udp_path *known = &tunnel->tx.sender.path;
    struct tunnel_path path = path_of(received);
    if (address_equal(&known->remote, &path.remote) && known->port == path.port &&
        (!known->local.family || address_equal(&known->local, &path.local)) &&
        (!path.index || known->index == path.index))
        return;
    if (batch->now_ns - tunnel->roamed_ns >= ROAMED_EVERY_NS &&
        control_queue_roamed(batch->plane->control, number, &path))
        tunnel->roamed_ns = batch->now_ns;
}

/* The window is consulted first, to spare the cipher, and moves only for what proved authentic.
 * True if it moved. */
static bool decrypt_run(struct batch *batch, struct run *run)
{
    struct sa_table_entry *child = run->child;
    struct esp_packet *end = run->items + run->count;
    pthread_mutex_lock(&child->lock);
    for (struct esp_packet *item = run->items; item < end; item++)
        item->fresh = replay_is_new(&child->replay, item->sequence);
    pthread_mutex_unlock(&child->lock);

    batch_reserve(batch, run->count, run->bytes);
    for (struct esp_packet *item = run->items; item < end; item++) {
        if (!item->fresh)
            continue;
        item->packet = batch_alloc(batch, item->size);
        item->result = esp_open(&child->in, batch->thread, item->datagram, item->size, item->packet,
                                &item->packet_size);
    }

    pthread_mutex_lock(&child->lock);
    uint32_t highest = child->replay.highest;
    for (struct esp_packet *item = run->items; item < end; item++)
        if (item->fresh && item->result != ESP_FORGED)
            item->fresh = replay_accept(&child->replay, item->sequence);
    bool moved = child->replay.highest != highest;
    pthread_mutex_unlock(&child->lock);
    return moved;
}

/* The counter for a packet that is dropped, or COUNTER_KINDS for one that goes on. */
static enum counter_kind drop_cause(const struct sa_table_entry *child,
                                    const struct esp_packet *item)
{
    if (!item->fresh)
        return COUNTER_REPLAYED;
    if (item->result == ESP_FORGED)
        return COUNTER_FORGED;
    if (item->result != ESP_OPENED)
        return item->result == ESP_DUMMY ? COUNTER_DUMMIES : COUNTER_BAD_PAYLOAD;
    if (child->narrowed &&
        !flow_is_selected(item->packet, item->packet_size, &child->remote, &child->local))
        return COUNTER_SELECTORS;
    return COUNTER_KINDS;
}

static void finish_run(struct batch *batch, struct run *run, const struct udp_path *path)
{
    if (!run->count)
        return;
    unsigned tunnel = run->child->tunnel;
    if (decrypt_run(batch, run))
        notice_roaming(batch, tunnel, path);
    size_t packets = 0, bytes = 0;
    bool heard = false;
    for (struct esp_packet *item = run->items; item < run->items + run->count; item++) {
        enum counter_kind cause = drop_cause(run->child, item);
        heard |= cause != COUNTER_REPLAYED && cause != COUNTER_FORGED;
        if (cause != COUNTER_KINDS) {
            counters_add(&batch->plane->counters, cause, 1);
            continue;
        }
        packets++;
        bytes += item->packet_size;
        batch_forward(batch, tunnel, item->packet, item->packet_size);
    }
    if (heard)
        counters_add_traffic(&batch->plane->tunnels[tunnel].heard, packets, bytes, batch->now_ns);
    run->count = run->bytes = 0;
}

static void handle_non_esp(struct dataplane *plane, enum esp_kind kind,
                           const struct udp_path *received, const uint8_t *datagram, size_t size)
{
    struct tunnel_path path = path_of(received);
    if (kind != ESP_IKE)
        counters_add(&plane->counters,
                     kind == ESP_KEEPALIVE ? COUNTER_KEEPALIVES : COUNTER_TRUNCATED, 1);
    else if (!control_queue_ike(plane->control, &path, datagram, size))
        counters_add(&plane->counters, COUNTER_SERVICE_BUSY, 1);
}

static void handle_datagram(struct batch *batch, struct run *run, const struct udp_path *path,
                            const uint8_t *datagram, size_t size)
{
    struct dataplane *plane = batch->plane;
    /* Answering it would put the underlay inside the overlay. */
    if (path->index == plane->tun.index) {
        counters_add(&plane->counters, COUNTER_NESTED, 1);
        return;
    }
    struct esp_header header = esp_classify(datagram, size);
    if (header.kind != ESP_PACKET) {
        handle_non_esp(plane, header.kind, path, datagram, size);
        return;
    }
    struct sa_table_entry *child = sa_table_find(&plane->sa_table, header.spi);
    if (!child) {
        counters_add(&plane->counters, COUNTER_UNKNOWN_SPI, 1);
        return;
    }
    if (child != run->child || run->count == UDP_BATCH_DATAGRAMS)
        finish_run(batch, run, path);
    run->child = child;
    run->items[run->count++] = (struct esp_packet){datagram, size, .sequence = header.sequence};
    run->bytes += size;
}

void esp_input_run(struct batch *batch, const struct udp_received *received)
{
    struct run run;
    run.child = NULL;
    run.count = run.bytes = 0;
    batch->arrived_ns = batch->now_ns - received->waited_ns;
    struct udp_batch rest = received->batch;
    do {
        size_t size = rest.size < rest.step ? rest.size : rest.step;
        handle_datagram(batch, &run, &received->path, rest.bytes, size);
        rest.bytes += size;
        rest.size -= size;
    } while (rest.size);
    finish_run(batch, &run, &received->path);
}
