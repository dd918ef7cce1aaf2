#include "services/mesh/dataplane/unseal.h"

#include "services/mesh/dataplane/flow.h"

#define ROAMED_EVERY_NS 100000000

struct parcel {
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
    struct keyring_child *child;
    size_t count, bytes;
    struct parcel parcels[UDP_BATCH_DATAGRAMS];
};

static struct tunnel_path path_of(const struct udp_path *path)
{
    bool scoped = path->remote.family == AF_INET6 && address_is_link_local(&path->remote);
    return (struct tunnel_path){path->remote, path->port, path->local, scoped ? path->index : 0};
}

static void notice_roaming(struct batch *batch, unsigned number, const struct udp_path *arrival)
{
    struct parts_tunnel *tunnel = &batch->plane->tunnels[number];
    const struct udp_path *known = &tunnel->outlet.courier.path;
    struct tunnel_path path = path_of(arrival);
    if (address_equal(&known->remote, &path.remote) && known->port == path.port &&
        (!known->local.family || address_equal(&known->local, &path.local)) &&
        (!path.index || known->index == path.index))
        return;
    if (batch->now_ns - tunnel->roamed_ns >= ROAMED_EVERY_NS &&
        inbox_roamed(batch->plane->inbox, number, &path))
        tunnel->roamed_ns = batch->now_ns;
}

/* The window is consulted first, to spare the cipher, and moves only for what proved authentic.
 * True if it moved. */
static bool open_run(struct batch *batch, struct run *run)
{
    struct keyring_child *child = run->child;
    struct parcel *end = run->parcels + run->count;
    pthread_mutex_lock(&child->lock);
    for (struct parcel *parcel = run->parcels; parcel < end; parcel++)
        parcel->fresh = replay_is_new(&child->replay, parcel->sequence);
    pthread_mutex_unlock(&child->lock);

    batch_reserve(batch, run->count, run->bytes);
    for (struct parcel *parcel = run->parcels; parcel < end; parcel++) {
        if (!parcel->fresh)
            continue;
        parcel->packet = batch_place(batch, parcel->size);
        parcel->result = esp_open(&child->in, batch->thread, parcel->datagram, parcel->size,
                                  parcel->packet, &parcel->packet_size);
    }

    pthread_mutex_lock(&child->lock);
    uint32_t highest = child->replay.highest;
    for (struct parcel *parcel = run->parcels; parcel < end; parcel++)
        if (parcel->fresh && parcel->result != ESP_FORGED)
            parcel->fresh = replay_accept(&child->replay, parcel->sequence);
    bool moved = child->replay.highest != highest;
    pthread_mutex_unlock(&child->lock);
    return moved;
}

/* TALLY_KINDS for a packet that goes on. */
static enum tally_kind judge(const struct keyring_child *child, const struct parcel *parcel)
{
    if (!parcel->fresh)
        return TALLY_REPLAYED;
    if (parcel->result == ESP_FORGED)
        return TALLY_FORGED;
    if (parcel->result != ESP_OPENED)
        return parcel->result == ESP_DUMMY ? TALLY_DUMMIES : TALLY_BAD_PAYLOAD;
    if (child->narrowed &&
        !flow_is_selected(parcel->packet, parcel->packet_size, &child->remote, &child->local))
        return TALLY_SELECTORS;
    return TALLY_KINDS;
}

static void finish_run(struct batch *batch, struct run *run, const struct udp_path *path)
{
    if (!run->count)
        return;
    unsigned tunnel = run->child->tunnel;
    if (open_run(batch, run))
        notice_roaming(batch, tunnel, path);
    size_t packets = 0, bytes = 0;
    bool heard = false;
    for (struct parcel *parcel = run->parcels; parcel < run->parcels + run->count; parcel++) {
        enum tally_kind fate = judge(run->child, parcel);
        heard |= fate != TALLY_REPLAYED && fate != TALLY_FORGED;
        if (fate != TALLY_KINDS) {
            tally_add(&batch->plane->tally, fate, 1);
            continue;
        }
        packets++;
        bytes += parcel->packet_size;
        batch_forward(batch, tunnel, parcel->packet, parcel->packet_size);
    }
    if (heard)
        tally_carried(&batch->plane->tunnels[tunnel].heard, packets, bytes, batch->now_ns);
    run->count = run->bytes = 0;
}

static void take_other(struct dataplane *plane, enum esp_kind kind, const struct udp_path *arrival,
                       const uint8_t *datagram, size_t size)
{
    struct tunnel_path path = path_of(arrival);
    if (kind != ESP_IKE)
        tally_add(&plane->tally, kind == ESP_KEEPALIVE ? TALLY_KEEPALIVES : TALLY_TRUNCATED, 1);
    else if (!inbox_ike(plane->inbox, &path, datagram, size))
        tally_add(&plane->tally, TALLY_SERVICE_BUSY, 1);
}

static void take(struct batch *batch, struct run *run, const struct udp_path *path,
                 const uint8_t *datagram, size_t size)
{
    struct dataplane *plane = batch->plane;
    /* Answering it would put the underlay inside the overlay. */
    if (path->index == plane->tun.index) {
        tally_add(&plane->tally, TALLY_NESTED, 1);
        return;
    }
    struct esp_header header = esp_classify(datagram, size);
    if (header.kind != ESP_PACKET) {
        take_other(plane, header.kind, path, datagram, size);
        return;
    }
    struct keyring_child *child = keyring_find(&plane->keyring, header.spi);
    if (!child) {
        tally_add(&plane->tally, TALLY_UNKNOWN_SPI, 1);
        return;
    }
    if (child != run->child || run->count == UDP_BATCH_DATAGRAMS)
        finish_run(batch, run, path);
    run->child = child;
    run->parcels[run->count++] = (struct parcel){datagram, size, .sequence = header.sequence};
    run->bytes += size;
}

void unseal_udp_batch(struct batch *batch, const struct udp_received *arrival)
{
    struct run run;
    run.child = NULL;
    run.count = run.bytes = 0;
    batch->arrived_ns = batch->now_ns - arrival->waited_ns;
    struct udp_batch rest = arrival->batch;
    do {
        size_t size = rest.size < rest.step ? rest.size : rest.step;
        take(batch, &run, &arrival->path, rest.bytes, size);
        rest.bytes += size;
        rest.size -= size;
    } while (rest.size);
    finish_run(batch, &run, &arrival->path);
}
