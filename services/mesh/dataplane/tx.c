#include "services/mesh/dataplane/tx.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "lib/os/wakeup.h"
#include "services/mesh/dataplane/flow.h"
#include "services/mesh/dataplane/pmtu.h"
#include "services/mesh/forward/ipedit.h"

#define UNSENT_NS 6000000 /* long enough for Wi-Fi to aggregate, and for a thread to be late */
#define UNSENT_MIN 4608   /* two packets */
#define UNSENT_FIRST ((size_t)16 * 1024)
#define UNSENT_MAX ((size_t)4 * 1024 * 1024)
#define UNSENT_STALE_NS 50000000
#define DRAIN_PACKETS UDP_BATCH_DATAGRAMS
#define DRAIN_BYTES ((size_t)TX_UDP_BATCH_PACKETS * TUNNEL_MTU)
#define DRAIN_ROUNDS 4
#define DRAIN_TCP_BYTES ((size_t)16 * 1024)

struct tx_drain_state {
    int64_t blocked_ns;
    size_t blocked_unsent;
    struct udp_sender_load load; /* sealed, and yet to leave */
    uint16_t sizes[DRAIN_PACKETS];
    uint8_t ecn[DRAIN_PACKETS];
    uint8_t plain[DRAIN_PACKETS][TUNNEL_MTU + ESP_TRAILER_MAX];
    uint8_t sealed[DRAIN_PACKETS * TX_SEALED_MAX];
};

static bool has_own_socket(const struct tx *tx)
{
    return tx->fd == tx->own_fd;
}

static void set_limit(struct tx *tx, size_t limit, int64_t now_ns)
{
    tx->limit_stale_ns = limit > UNSENT_FIRST ? now_ns + UNSENT_STALE_NS : INT64_MAX;
    tx->limit = limit < UNSENT_MIN ? UNSENT_MIN : limit > UNSENT_MAX ? UNSENT_MAX : limit;
    if (has_own_socket(tx))
        udp_limit_unsent(tx->fd, tx->limit);
}

void tx_set_path(struct tx *tx, struct tx_shared *all, unsigned tunnel,
                 const struct tunnel_path *path)
{
    udp_sender_init(&tx->sender, path);
    tx->path = *path;
    if (tx->all)
        return;
    tx->all = all;
    tx->tunnel = tunnel;
    tx->own_fd = udp_open_sender(all->port);
    tx->limit = UNSENT_FIRST;
}

/* With no outlet, what waits must still be drained, and so dropped. */
void tx_set_outlet(struct tx *tx, struct tx_outlet outlet)
{
    tx->outlet = outlet;
    if (outlet.tcp)
        tx->fd = outlet.tcp->fd;
    else if (outlet.port && outlet.port != tx->all->port)
        tx->fd = outlet.port->sockets[0];
    else
        tx->fd = tx->own_fd >= 0 ? tx->own_fd : tx->all->port->sockets[0];
    set_limit(tx, tx->limit, clock_ns());
    wakeup_signal(tx->all->wakeup);
}

static bool is_congested(const struct tx *tx)
{
    return tx->all->congested[tx->tunnel / 64] >> tx->tunnel % 64 & 1;
}

static void set_congested(struct tx *tx, bool congested)
{
    if (is_congested(tx) != congested)
        tx->all->congested[tx->tunnel / 64] ^= UINT64_C(1) << tx->tunnel % 64;
}

void tx_reset(struct tx *tx)
{
    tx->sent = (struct counters_traffic){0};
    if (!tx->all)
        return;
    pthread_mutex_lock(&tx->all->lock);
    fq_codel_free(tx->fq);
    tx->fq = NULL;
    set_congested(tx, false);
    pthread_mutex_unlock(&tx->all->lock);
    if (tx->drain)
        pages_unmap(tx->drain, sizeof *tx->drain);
    tx->drain = NULL;
}

void tx_close(struct tx *tx)
{
    if (!tx->all)
        return;
    tx_reset(tx);
    if (tx->own_fd >= 0)
        close(tx->own_fd);
}

bool tx_admits(const struct tx *tx, const uint8_t *packet, size_t size, struct counters *counters)
{
    const struct sa_table_entry *child = tx->child;
    if (size > TUNNEL_MTU)
        counters_add_drop(counters, FORWARD_TOO_BIG);
    else if (!child || !tx->path.port)
        counters_add(counters, COUNTER_NO_TUNNEL, 1);
    else if (child->narrowed && !flow_is_selected(packet, size, &child->local, &child->remote))
        counters_add(counters, COUNTER_SELECTORS, 1);
    else
        return true;
    return false;
}

static struct udp_sender_load seal(struct tx *tx, unsigned thread, const struct tx_packet *packets,
                                   size_t count, struct tx_room room)
{
    struct udp_sender_load load = {room.bytes, room.sizes, 0, tx->copies_ecn ? room.ecn : NULL};
    uint32_t first = sa_table_claim_sequence(tx->child, count);
    for (; first && load.count < count; load.count++) {
        const struct tx_packet *packet = &packets[load.count];
        uint32_t sequence = first + (uint32_t)load.count;
        esp_seal(&tx->child->out, thread, sequence, sequence, packet->data, packet->size,
                 room.bytes);
        room.ecn[load.count] = ipedit_ecn(packet->data); /* RFC 6040 4.1 */
        room.bytes += room.sizes[load.count] = (uint16_t)esp_sealed_size(packet->size);
    }
    return load;
}

struct udp_sender_load tx_seal(struct tx *tx, unsigned thread, const struct tx_packet *packets,
                               size_t count, struct tx_room room)
{
    if (is_congested(tx))
        return (struct udp_sender_load){0};
    return seal(tx, thread, packets, count, room);
}

static void count_sent(struct tx *tx, const struct tx_packet *packets, size_t count, int64_t now_ns)
{
    size_t bytes = 0;
    bool large = false;
    for (size_t i = 0; i < count; i++) {
        bytes += packets[i].size;
        large |= packets[i].size > PMTU_MIN;
    }
    if (large && !tx->sent_large)
        tx->sent_large = true;
    if (count)
        counters_add_traffic(&tx->sent, count, bytes, now_ns);
}

/* What finds no outlet still counts as sent, so that IKE notices that no answer comes. */
static void send_datagrams(struct tx *tx, int fd, struct udp_sender_load *load, int64_t now_ns)
{
    if (tx->outlet.tcp) {
        tcp_sender_send(tx->outlet.tcp, load, tx->all->counters);
    } else if (tx->outlet.port) {
        udp_sender_send(&tx->sender, tx->outlet.port, fd, load, tx->all->counters, now_ns);
    } else {
        counters_add(tx->all->counters, COUNTER_NO_TUNNEL, load->count);
        load->count = 0;
    }
}

/* False while a TCP connection has taken only part of a packet. */
static bool flush(struct tx *tx)
{
    return !tx->outlet.tcp || tcp_sender_flush(tx->outlet.tcp);
}

static void enqueue(struct tx *tx, const struct tx_packet *packets, size_t count, int64_t now_ns)
{
    pthread_mutex_lock(&tx->all->lock);
    if (!tx->fq)
        tx->fq = fq_codel_new(tx->all->pool);
    for (size_t i = 0; i < count; i++)
        fq_codel_add(tx->fq, packets[i].data, packets[i].size, packets[i].flow, now_ns);
    bool known = is_congested(tx);
    set_congested(tx, true);
    pthread_mutex_unlock(&tx->all->lock);
    if (!known)
        wakeup_signal(tx->all->wakeup);
}

/* A wire that has become slower drops packets before the old limit is reached, so the socket would
 * never fill and the rate never be measured again. */
static void decay_limit(struct tx *tx, int64_t now_ns)
{
    if (now_ns < tx->limit_stale_ns || atomic_exchange(&tx->draining, true))
        return;
    set_limit(tx, tx->limit / 2, now_ns);
    tx->draining = false;
}

/* What was sealed and cannot leave now is sealed again later, under new numbers. */
void tx_send(struct tx *tx, const struct tx_packet *packets, size_t count,
             struct udp_sender_load sealed, int64_t now_ns)
{
    size_t sent = 0;
    decay_limit(tx, now_ns);
    if (sealed.count && !is_congested(tx)) {
        send_datagrams(tx, tx->fd, &sealed, now_ns);
        sent = count - sealed.count;
        count_sent(tx, packets, sent, now_ns);
    }
    if (sent < count || !flush(tx))
        enqueue(tx, packets + sent, count - sent, now_ns);
}

void tx_send_urgent(struct tx *tx, unsigned thread, const struct tx_packet *packet, int64_t now_ns)
{
    uint8_t bytes[TX_SEALED_MAX];
    struct tx_room room = {bytes, &(uint16_t){0}, &(uint8_t){0}};
    struct udp_sender_load load = seal(tx, thread, packet, 1, room);
    size_t sealed = load.count;
    if (!tx->outlet.tcp)
        send_datagrams(tx, tx->outlet.port ? tx->outlet.port->sockets[0] : -1, &load, now_ns);
    else if (sealed && tcp_sender_queue(tx->outlet.tcp, bytes, *room.sizes))
        load.count = 0;
    tx_send(tx, packet, load.count, (struct udp_sender_load){0}, now_ns);
    count_sent(tx, packet, sealed - load.count, now_ns);
    counters_add(tx->all->counters, COUNTER_EXHAUSTED, !sealed);
}

/* A probe that is too large for our own link fails here, which is an answer and no fault. */
void tx_send_probe(struct tx *tx, unsigned thread, const struct tx_packet *packet, int64_t now_ns)
{
    const struct udp_port *port = tx->outlet.port;
    if (!port)
        return;
    uint8_t bytes[TX_SEALED_MAX];
    struct tx_room room = {bytes, &(uint16_t){0}, &(uint8_t){0}};
    struct udp_sender_load load = seal(tx, thread, packet, 1, room);
    udp_forbid_fragments(port->sockets[0], true);
    udp_sender_send(&tx->sender, port, port->sockets[0], &load, &(struct counters){0}, now_ns);
    udp_forbid_fragments(port->sockets[0], false);
}

/* Sets the limit by the rate at which the wire emptied the full socket. If it became empty, the
 * wire could have carried more. */
static void adapt_limit(struct tx *tx, int64_t now_ns)
{
    struct tx_drain_state *drain = tx->drain;
    size_t unsent = udp_unsent(tx->fd);
    if (unsent < drain->blocked_unsent && now_ns > drain->blocked_ns) {
        uint64_t drained = drain->blocked_unsent - unsent;
        uint64_t fitting = drained * UNSENT_NS / (uint64_t)(now_ns - drain->blocked_ns);
        if (!unsent && fitting < tx->limit)
            fitting = tx->limit + tx->limit / 2;
        if (fitting > 3 * tx->limit)
            fitting = 3 * tx->limit;
        set_limit(tx, (tx->limit + fitting) / 2, now_ns);
    }
    drain->blocked_unsent = 0;
}

/* One UDP batch at most, and less on a slow wire. An empty queue ends the congestion. */
static size_t dequeue(struct tx *tx, struct tx_packet *packets, int64_t now_ns)
{
    struct tx_drain_state *drain = tx->drain;
    size_t quantum = tx->limit / 4 < DRAIN_BYTES ? tx->limit / 4 : DRAIN_BYTES, count = 0;
    if (tx->outlet.tcp)
        quantum = DRAIN_TCP_BYTES;
    pthread_mutex_lock(&tx->all->lock);
    for (size_t bytes = 0; tx->fq && count < DRAIN_PACKETS && bytes < quantum; count++) {
        size_t size = fq_codel_take(tx->fq, drain->plain[count], quantum, now_ns);
        if (!size)
            break;
        packets[count] = (struct tx_packet){.data = drain->plain[count], .size = (uint32_t)size};
        bytes += size;
    }
    if (!count)
        set_congested(tx, false);
    pthread_mutex_unlock(&tx->all->lock);
    return count;
}

/* The child may have changed while the packets waited. False if none waited. */
static bool seal_from_queue(struct tx *tx, unsigned thread, int64_t now_ns)
{
    struct tx_drain_state *drain = tx->drain;
    struct tx_packet packets[DRAIN_PACKETS];
    size_t taken = dequeue(tx, packets, now_ns), count = 0;
    for (size_t i = 0; i < taken; i++)
        if (tx_admits(tx, packets[i].data, packets[i].size, tx->all->counters))
            packets[count++] = packets[i];
    if (count) {
        drain->load = seal(tx, thread, packets, count,
                           (struct tx_room){drain->sealed, drain->sizes, drain->ecn});
        counters_add(tx->all->counters, COUNTER_EXHAUSTED, count - drain->load.count);
        count_sent(tx, packets, drain->load.count, now_ns);
    }
    return taken;
}

void tx_drain(struct tx *tx, unsigned thread)
{
    if (atomic_exchange(&tx->draining, true))
        return;
    if (!tx->drain)
        tx->drain = pages_map(sizeof *tx->drain);
    struct tx_drain_state *drain = tx->drain;
    int64_t now_ns = clock_ns();
    if (drain->blocked_unsent)
        adapt_limit(tx, now_ns);
    for (size_t i = 0; i < DRAIN_ROUNDS && flush(tx) &&
                       (drain->load.count || seal_from_queue(tx, thread, now_ns));
         i++) {
        send_datagrams(tx, tx->fd, &drain->load, now_ns);
        if (drain->load.count)
            break;
    }
    /* Above half of the limit the socket will not poll as writable, so a wait begins. */
    size_t unsent = is_congested(tx) && !tx->outlet.tcp ? udp_unsent(tx->fd) : 0;
    drain->blocked_unsent = unsent > tx->limit / 2 ? unsent : 0;
    drain->blocked_ns = clock_ns();
    tx->draining = false;
}

void tx_release_memory(struct tx *tx)
{
    if (!tx->all || atomic_exchange(&tx->draining, true))
        return;
    if (tx->drain && !is_congested(tx)) {
        pages_unmap(tx->drain, sizeof *tx->drain);
        tx->drain = NULL;
    }
    tx->draining = false;
}
