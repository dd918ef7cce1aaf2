#include "services/mesh/dataplane/esp_input.h"

#include "services/mesh/dataplane/flow.h"
#include "services/mesh/dataplane/narrow.h"
#include "services/mesh/forward/ipedit.h"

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
    struct tunnel_path path;
    uint8_t ecn;    /* of the outer header */
    bool authentic; /* some packet was, of this run or an earlier one */
    struct sa_table_entry *child;
    size_t count, bytes;
    struct esp_packet items[UDP_BATCH_DATAGRAMS];
};

static struct tunnel_path path_of(const struct udp_path *path, uint16_t local_port)
{
    bool scoped = path->remote.family == AF_INET6 && address_is_link_local(&path->remote);
    return (struct tunnel_path){path->remote, path->port, path->local, scoped ? path->index : 0,
                                local_port,   TUNNEL_UDP};
}

/* Packets that were on their way when a tunnel changed its transport must not change it back. So
 * ESP never moves a tunnel to TCP, and to UDP only with the keys in use. */
static void notice_roaming(struct batch *batch, const struct sa_table_entry *child,
                           const struct tunnel_path *path)
{
    struct dataplane_tunnel *tunnel = &batch->plane->tunnels[child->tunnel];
    const struct tunnel_path *known = &tunnel->tx.path;
    if (address_equal(&known->remote, &path->remote) && known->port == path->port &&
        known->transport == path->transport && known->local_port == path->local_port &&
        (!known->local.family || address_equal(&known->local, &path->local)) &&
        (!path->index || known->index == path->index))
        return;
    if (known->transport != path->transport &&
        (path->transport != TUNNEL_UDP || child != tunnel->tx.child))
        return;
    if (batch->now_ns - tunnel->roamed_ns >= ROAMED_EVERY_NS &&
        control_queue_roamed(batch->plane->control, child->tunnel, path))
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

    /* Each may be the piece that completes another packet. */
    batch_reserve(batch, 2 * run->count, run->bytes + run->count * TUNNEL_MTU);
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

/* Once it is complete, the packet goes on as if it had come whole. */
static void add_piece(struct batch *batch, unsigned tunnel, const struct esp_packet *item)
{
    struct dataplane *plane = batch->plane;
    uint8_t whole[TUNNEL_MTU];
    pthread_mutex_lock(&plane->pieces_lock);
    struct reassembly_result result = narrow_join(
        &plane->pieces, tunnel, item->packet, item->packet_size, batch->now_ns / 1000000, whole);
    pthread_mutex_unlock(&plane->pieces_lock);
    while (result.dropped--)
        counters_add_drop(&plane->counters, FORWARD_FRAGMENTS);
    if (result.size)
        batch_forward(batch, tunnel, memcpy(batch_alloc(batch, result.size), whole, result.size),
                      result.size);
}

static void finish_run(struct batch *batch, struct run *run)
{
    if (!run->count)
        return;
    unsigned tunnel = run->child->tunnel;
    if (decrypt_run(batch, run))
        notice_roaming(batch, run->child, &run->path);
    size_t packets = 0, bytes = 0;
    bool heard = false;
    for (struct esp_packet *item = run->items; item < run->items + run->count; item++) {
        enum counter_kind cause = drop_cause(run->child, item);
        heard |= cause != COUNTER_REPLAYED && cause != COUNTER_FORGED;
        if (cause == COUNTER_KINDS && run->ecn && !ipedit_take_outer_ecn(item->packet, run->ecn))
            cause = COUNTER_CONGESTED;
        if (cause != COUNTER_KINDS) {
            counters_add(&batch->plane->counters, cause, 1);
            continue;
        }
        packets++;
        bytes += item->packet_size;
        if (narrow_is_piece(item->packet))
            add_piece(batch, tunnel, item);
        else
            batch_forward(batch, tunnel, item->packet, item->packet_size);
    }
    run->authentic |= heard;
    if (heard)
        counters_add_traffic(&batch->plane->tunnels[tunnel].heard, packets, bytes, batch->now_ns);
    run->count = run->bytes = 0;
}

static void handle_non_esp(struct dataplane *plane, enum esp_kind kind,
                           const struct tunnel_path *path, const uint8_t *datagram, size_t size)
{
    if (kind != ESP_IKE)
        counters_add(&plane->counters,
                     kind == ESP_KEEPALIVE ? COUNTER_KEEPALIVES : COUNTER_TRUNCATED, 1);
    else if (!control_queue_ike(plane->control, path, datagram, size))
        counters_add(&plane->counters, COUNTER_SERVICE_BUSY, 1);
}

static void handle_datagram(struct batch *batch, struct run *run, const uint8_t *datagram,
                            size_t size)
{
    struct dataplane *plane = batch->plane;
    struct esp_header header = esp_classify(datagram, size);
    if (header.kind != ESP_PACKET) {
        handle_non_esp(plane, header.kind, &run->path, datagram, size);
        return;
    }
    struct sa_table_entry *child = sa_table_find(&plane->sa_table, header.spi);
    if (!child) {
        counters_add(&plane->counters, COUNTER_UNKNOWN_SPI, 1);
        return;
    }
    if (child != run->child || run->count == UDP_BATCH_DATAGRAMS)
        finish_run(batch, run);
    run->child = child;
    run->items[run->count++] = (struct esp_packet){datagram, size, .sequence = header.sequence};
    run->bytes += size;
}

/* Leaves `items` alone, which is large. */
static void begin_run(struct run *run, struct tunnel_path path, uint8_t ecn)
{
    run->path = path;
    run->ecn = ecn;
    run->authentic = false;
    run->child = NULL;
    run->count = run->bytes = 0;
}

void esp_input_run(struct batch *batch, const struct udp_received *received, uint16_t local_port)
{
    struct run run;
    begin_run(&run, path_of(&received->path, local_port), received->path.ecn);
    batch->arrived_ns = batch->now_ns - received->waited_ns;
    struct udp_batch rest = received->batch;
    do {
        size_t size = rest.size < rest.step ? rest.size : rest.step;
        /* Answering it would put the underlay inside the overlay. */
        if (received->path.index == batch->plane->tun.index)
            counters_add(&batch->plane->counters, COUNTER_NESTED, 1);
        else
            handle_datagram(batch, &run, rest.bytes, size);
        rest.bytes += size;
        rest.size -= size;
    } while (rest.size);
    finish_run(batch, &run);
}

bool esp_input_message(struct batch *batch, const struct tunnel_path *path, struct cursor message)
{
    struct run run;
    begin_run(&run, *path, 0);
    if (message.left) /* RFC 9329 3 */
        handle_datagram(batch, &run, message.next, message.left);
    finish_run(batch, &run);
    return run.authentic;
}
