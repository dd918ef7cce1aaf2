#include "services/mesh/dataplane/outlet.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "lib/os/process.h"
#include "services/mesh/dataplane/flow.h"

#define UNSENT_NS 6000000 /* long enough for Wi-Fi to aggregate, and for a thread to be late */
#define UNSENT_MIN 4608   /* two packets */
#define UNSENT_FIRST ((size_t)16 * 1024)
#define UNSENT_MAX ((size_t)4 * 1024 * 1024)
#define UNSENT_STALE_NS 50000000
#define PUMP_PACKETS UDP_BATCH_DATAGRAMS
#define PUMP_BYTES ((size_t)OUTLET_UDP_BATCH_PACKETS * TUNNEL_MTU)
#define PUMP_ROUNDS 4

struct outlet_pump {
    int64_t blocked_ns;
    size_t blocked_unsent;
    struct courier_load load; /* sealed, and yet to leave */
    uint16_t sizes[PUMP_PACKETS];
    uint8_t plain[PUMP_PACKETS][TUNNEL_MTU + ESP_TRAILER_MAX];
    uint8_t sealed[PUMP_PACKETS * OUTLET_SEALED_MAX];
};

static bool has_own_socket(const struct outlet *outlet)
{
    return outlet->fd != outlet->all->port->sockets[0];
}

static void set_limit(struct outlet *outlet, size_t limit, int64_t now_ns)
{
    outlet->limit_stale_ns = limit > UNSENT_FIRST ? now_ns + UNSENT_STALE_NS : INT64_MAX;
    outlet->limit = limit < UNSENT_MIN ? UNSENT_MIN : limit > UNSENT_MAX ? UNSENT_MAX : limit;
    if (has_own_socket(outlet))
        udp_limit_unsent(outlet->fd, outlet->limit);
}

void outlet_set_path(struct outlet *outlet, struct outlets *all, unsigned tunnel,
                     const struct tunnel_path *path)
{
    courier_init(&outlet->courier, path);
    if (outlet->all)
        return;
    int fd = udp_open_sender(all->port);
    outlet->all = all;
    outlet->tunnel = tunnel;
    outlet->fd = fd >= 0 ? fd : all->port->sockets[0];
    set_limit(outlet, UNSENT_FIRST, 0);
}

static bool is_congested(const struct outlet *outlet)
{
    return outlet->all->congested[outlet->tunnel / 64] >> outlet->tunnel % 64 & 1;
}

static void set_congested(struct outlet *outlet, bool congested)
{
    if (is_congested(outlet) != congested)
        outlet->all->congested[outlet->tunnel / 64] ^= UINT64_C(1) << outlet->tunnel % 64;
}

void outlet_reset(struct outlet *outlet)
{
    outlet->sent = (struct tally_traffic){0};
    if (!outlet->all)
        return;
    pthread_mutex_lock(&outlet->all->lock);
    backlog_free(outlet->backlog);
    outlet->backlog = NULL;
    set_congested(outlet, false);
    pthread_mutex_unlock(&outlet->all->lock);
    if (outlet->pump)
        pages_unmap(outlet->pump, sizeof *outlet->pump);
    outlet->pump = NULL;
}

void outlet_close(struct outlet *outlet)
{
    if (!outlet->all)
        return;
    outlet_reset(outlet);
    if (has_own_socket(outlet))
        close(outlet->fd);
}

bool outlet_admits(const struct outlet *outlet, const uint8_t *packet, size_t size,
                   struct tally *tally)
{
    const struct keyring_child *child = outlet->child;
    if (size > TUNNEL_MTU)
        tally_drop(tally, FORWARD_TOO_BIG);
    else if (!child || !outlet->courier.path.port)
        tally_add(tally, TALLY_NO_TUNNEL, 1);
    else if (child->narrowed && !flow_is_selected(packet, size, &child->local, &child->remote))
        tally_add(tally, TALLY_SELECTORS, 1);
    else
        return true;
    return false;
}

static struct courier_load seal(struct outlet *outlet, unsigned thread,
                                const struct outlet_packet *packets, size_t count, uint8_t *bytes,
                                uint16_t *sizes)
{
    struct courier_load load = {bytes, sizes, 0};
    uint32_t first = keyring_claim(outlet->child, count);
    for (; first && load.count < count; load.count++) {
        const struct outlet_packet *packet = &packets[load.count];
        uint32_t sequence = first + (uint32_t)load.count;
        esp_seal(&outlet->child->out, thread, sequence, sequence, packet->data, packet->size,
                 bytes);
        bytes += sizes[load.count] = (uint16_t)esp_sealed_size(packet->size);
    }
    return load;
}

struct courier_load outlet_seal(struct outlet *outlet, unsigned thread,
                                const struct outlet_packet *packets, size_t count, uint8_t *bytes,
                                uint16_t *sizes)
{
    if (is_congested(outlet))
        return (struct courier_load){0};
    return seal(outlet, thread, packets, count, bytes, sizes);
}

static void count_sent(struct outlet *outlet, const struct outlet_packet *packets, size_t count,
                       int64_t now_ns)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += packets[i].size;
    if (count)
        tally_carried(&outlet->sent, count, bytes, now_ns);
}

static void carry(struct outlet *outlet, int fd, struct courier_load *load, int64_t now_ns)
{
    courier_send(&outlet->courier, outlet->all->port, fd, load, outlet->all->tally, now_ns);
}

static void hold(struct outlet *outlet, const struct outlet_packet *packets, size_t count,
                 int64_t now_ns)
{
    pthread_mutex_lock(&outlet->all->lock);
    if (!outlet->backlog)
        outlet->backlog = backlog_new(outlet->all->pool);
    for (size_t i = 0; i < count; i++)
        backlog_add(outlet->backlog, packets[i].data, packets[i].size, packets[i].flow, now_ns);
    bool known = is_congested(outlet);
    set_congested(outlet, true);
    pthread_mutex_unlock(&outlet->all->lock);
    if (!known)
        wakeup_signal(outlet->all->wakeup);
}

/* A wire that has become slower drops packets before the old limit is reached, so the socket would
 * never fill and the rate never be measured again. */
static void doubt_limit(struct outlet *outlet, int64_t now_ns)
{
    if (now_ns < outlet->limit_stale_ns || atomic_exchange(&outlet->pumping, true))
        return;
    set_limit(outlet, outlet->limit / 2, now_ns);
    outlet->pumping = false;
}

/* What was sealed and cannot leave now is sealed again later, under new numbers. */
void outlet_send(struct outlet *outlet, const struct outlet_packet *packets, size_t count,
                 struct courier_load sealed, int64_t now_ns)
{
    size_t gone = 0;
    doubt_limit(outlet, now_ns);
    if (sealed.count && !is_congested(outlet)) {
        carry(outlet, outlet->fd, &sealed, now_ns);
        gone = count - sealed.count;
        count_sent(outlet, packets, gone, now_ns);
    }
    if (gone < count)
        hold(outlet, packets + gone, count - gone, now_ns);
}

void outlet_send_first(struct outlet *outlet, unsigned thread, const struct outlet_packet *packet,
                       int64_t now_ns)
{
    uint8_t bytes[OUTLET_SEALED_MAX];
    uint16_t size;
    struct courier_load load = seal(outlet, thread, packet, 1, bytes, &size);
    size_t sealed = load.count;
    carry(outlet, outlet->all->port->sockets[0], &load, now_ns);
    outlet_send(outlet, packet, load.count, (struct courier_load){0}, now_ns);
    count_sent(outlet, packet, sealed - load.count, now_ns);
    tally_add(outlet->all->tally, TALLY_EXHAUSTED, !sealed);
}

/* Follows the rate at which the wire drained the socket while it was full. A wire that ran dry
 * could have carried more than that. */
static void adapt_limit(struct outlet *outlet, int64_t now_ns)
{
    struct outlet_pump *pump = outlet->pump;
    size_t unsent = udp_unsent(outlet->fd);
    if (unsent < pump->blocked_unsent && now_ns > pump->blocked_ns) {
        uint64_t drained = pump->blocked_unsent - unsent;
        uint64_t fitting = drained * UNSENT_NS / (uint64_t)(now_ns - pump->blocked_ns);
        if (!unsent && fitting < outlet->limit)
            fitting = outlet->limit + outlet->limit / 2;
        if (fitting > 3 * outlet->limit)
            fitting = 3 * outlet->limit;
        set_limit(outlet, (outlet->limit + fitting) / 2, now_ns);
    }
    pump->blocked_unsent = 0;
}

/* One train at most, and less on a slow wire. An empty backlog ends the congestion. */
static size_t take(struct outlet *outlet, struct outlet_packet *packets, int64_t now_ns)
{
    struct outlet_pump *pump = outlet->pump;
    size_t quantum = outlet->limit / 4 < PUMP_BYTES ? outlet->limit / 4 : PUMP_BYTES, count = 0;
    pthread_mutex_lock(&outlet->all->lock);
    for (size_t bytes = 0; outlet->backlog && count < PUMP_PACKETS && bytes < quantum; count++) {
        size_t size = backlog_take(outlet->backlog, pump->plain[count], quantum, now_ns);
        if (!size)
            break;
        packets[count] = (struct outlet_packet){.data = pump->plain[count], .size = (uint32_t)size};
        bytes += size;
    }
    if (!count)
        set_congested(outlet, false);
    pthread_mutex_unlock(&outlet->all->lock);
    return count;
}

/* The child may have changed while the packets waited. False if none waited. */
static bool reload(struct outlet *outlet, unsigned thread, int64_t now_ns)
{
    struct outlet_pump *pump = outlet->pump;
    struct outlet_packet packets[PUMP_PACKETS];
    size_t taken = take(outlet, packets, now_ns), count = 0;
    for (size_t i = 0; i < taken; i++)
        if (outlet_admits(outlet, packets[i].data, packets[i].size, outlet->all->tally))
            packets[count++] = packets[i];
    if (count) {
        pump->load = seal(outlet, thread, packets, count, pump->sealed, pump->sizes);
        tally_add(outlet->all->tally, TALLY_EXHAUSTED, count - pump->load.count);
        count_sent(outlet, packets, pump->load.count, now_ns);
    }
    return taken;
}

void outlet_pump(struct outlet *outlet, unsigned thread)
{
    if (atomic_exchange(&outlet->pumping, true))
        return;
    if (!outlet->pump)
        outlet->pump = pages_map(sizeof *outlet->pump);
    struct outlet_pump *pump = outlet->pump;
    int64_t now_ns = clock_ns();
    if (pump->blocked_unsent)
        adapt_limit(outlet, now_ns);
    for (size_t i = 0; i < PUMP_ROUNDS && (pump->load.count || reload(outlet, thread, now_ns));
         i++) {
        carry(outlet, outlet->fd, &pump->load, now_ns);
        if (pump->load.count)
            break;
    }
    /* Above half of the limit the socket will not poll as writable, so a wait begins. */
    size_t unsent = is_congested(outlet) ? udp_unsent(outlet->fd) : 0;
    pump->blocked_unsent = unsent > outlet->limit / 2 ? unsent : 0;
    pump->blocked_ns = clock_ns();
    outlet->pumping = false;
}

void outlet_rest(struct outlet *outlet)
{
    if (!outlet->all || atomic_exchange(&outlet->pumping, true))
        return;
    if (outlet->pump && !is_congested(outlet)) {
        pages_unmap(outlet->pump, sizeof *outlet->pump);
        outlet->pump = NULL;
    }
    outlet->pumping = false;
}
