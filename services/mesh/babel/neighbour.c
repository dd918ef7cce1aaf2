#include "services/mesh/babel/neighbour.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "services/mesh/babel/ack_probe.h"
#include "services/mesh/babel/output.h"
#include "services/mesh/babel/rib.h"
#include "services/mesh/babel/routes.h"
#include "services/mesh/babel/updates.h"

#define CLOCK_DRIFT MS /* by which a very short round trip may come out negative */

struct neighbour *neighbour_new(struct babel *babel, unsigned tunnel)
{
    struct neighbour *neighbour = memory_zeroed(sizeof *neighbour);
    neighbour->tunnel = tunnel;
    neighbour->cost = neighbour->txcost = neighbour->rxcost_sent = BABEL_INFINITY;
    neighbour->hello_interval = HELLO_ASSUMED;
    neighbour->hello_heard_at = neighbour->ihu_expires = NEVER;
    neighbour->hello_at = neighbour->credited_at = babel->now;
    neighbour->credit = NEIGHBOUR_TLVS_BURST;
    link_cost_reset(&neighbour->link);
    updates_init(neighbour);
    babel->by_tunnel[tunnel] = neighbour;
    LIST_INSERT_HEAD(&babel->neighbours, neighbour, all);
    return neighbour;
}

void neighbour_free(struct babel *babel, struct neighbour *neighbour)
{
    neighbour->alive = false;
    updates_pause(babel, neighbour);
    routes_drop_neighbour(babel, neighbour);
    babel->by_tunnel[neighbour->tunnel] = NULL;
    LIST_REMOVE(neighbour, all);
    free(neighbour);
}

void neighbour_hello_soon(struct babel *babel, struct neighbour *neighbour)
{
    int64_t soon = later(babel->now, neighbour->hello_sent_at + HELLO_SPACING);
    neighbour->hello_at = earlier(neighbour->hello_at, soon);
}

/* It has lost its feasibility distances, so a route through it could now loop. */
static void restarted(struct babel *babel, struct neighbour *neighbour)
{
    routes_drop_neighbour(babel, neighbour);
    updates_resume(babel, neighbour);
    neighbour_hello_soon(babel, neighbour);
}

void neighbour_heard(struct babel *babel, struct neighbour *neighbour, const struct address *sender)
{
    if (neighbour->address.family && !address_equal(&neighbour->address, sender))
        restarted(babel, neighbour);
    neighbour->address = *sender;
    neighbour->heard_at = babel->now;
    ack_probe_heard(neighbour);
}

static void count_hello(struct babel *babel, struct neighbour *neighbour, uint16_t seqno)
{
    int missed = neighbour->has_seqno ? (int16_t)(seqno - neighbour->expected_seqno) : 0;
    neighbour->has_seqno = true;
    neighbour->expected_seqno = seqno + 1;
    if (abs(missed) > HELLO_HISTORY)
        restarted(babel, neighbour);
    else if (neighbour->alive)
        ack_probe_hello(babel, neighbour, missed > 0);
}

void neighbour_hello(struct babel *babel, struct neighbour *neighbour, const struct tlv *hello)
{
    neighbour->hello_heard_at = babel->now;
    if (hello->interval)
        neighbour->hello_interval = hello->interval * CENTISECOND;
    if (!hello->unicast)
        count_hello(babel, neighbour, hello->seqno);
}

void neighbour_ihu(struct babel *babel, struct neighbour *neighbour, const struct tlv *ihu)
{
    neighbour->txcost = ihu->metric;
    neighbour->ihu_expires = babel->now + HOLD_TIME(ihu->interval * CENTISECOND);
}

/* RFC 9616 3.2 and 3.3. A time in the future wraps around, and so is too old. */
void neighbour_stamps(struct babel *babel, struct neighbour *neighbour, const struct tlv *hello,
                      const struct tlv *ihu, int64_t arrived)
{
    if (!hello->stamped)
        return;
    neighbour->has_stamp = true;
    neighbour->echo[0] = hello->stamps[0];
    neighbour->echo[1] = (uint32_t)arrived;
    int64_t away = (uint32_t)((uint32_t)arrived - ihu->stamps[0]);
    int64_t waited = (uint32_t)(hello->stamps[0] - ihu->stamps[1]);
    if (!ihu->stamped || away > STAMP_AGE_MAX || waited > away + CLOCK_DRIFT)
        return;
    if (babel->now >= neighbour->stamped_until)
        link_cost_forget_rtt(&neighbour->link); /* acknowledgments include the time to answer */
    neighbour->stamped_until = babel->now + STAMP_TIMEOUT;
    link_cost_add_rtt(&neighbour->link, later(away - waited, 0), babel->now);
}

/* Probes find a cut sooner, so a neighbour that answers them may lose more Hellos. */
static bool has_recent_hello(const struct babel *babel, const struct neighbour *neighbour)
{
    int64_t interval = neighbour->hello_interval;
    return neighbour->hello_heard_at != NEVER &&
           babel->now - neighbour->hello_heard_at <
               (neighbour->answers ? HELLO_HISTORY * interval : HOLD_TIME(interval));
}

static void update_alive(struct babel *babel, struct neighbour *neighbour)
{
    bool alive = has_recent_hello(babel, neighbour) && !ack_probe_link_is_down(babel, neighbour);
    if (alive == neighbour->alive)
        return;
    neighbour->alive = alive;
    if (!alive) {
        updates_pause(babel, neighbour);
        return;
    }
    if (neighbour->was_alive) {
        link_cost_outage(&neighbour->link, babel->now);
    } else {
        neighbour->hello_at = babel->now;
        neighbour->hellos_sent = 0;
    }
    neighbour->was_alive = true;
    neighbour->alive_since = babel->now;
    updates_resume(babel, neighbour);
}

static uint16_t rxcost(const struct babel *babel, const struct neighbour *neighbour)
{
    return neighbour->alive ? link_cost_rxcost(&neighbour->link, babel->now) : BABEL_INFINITY;
}

/* 3.4.3. A link used before its round trip is known would set too low a feasibility distance. */
static uint16_t cost(const struct babel *babel, const struct neighbour *neighbour)
{
    if (babel->now >= neighbour->ihu_expires ||
        (neighbour->link.rtt < 0 && babel->now < neighbour->alive_since + UNMEASURED_WAIT))
        return BABEL_INFINITY;
    int64_t worse_way = later(rxcost(babel, neighbour), neighbour->txcost);
    return earlier(worse_way + link_cost_of_rtt(&neighbour->link), BABEL_INFINITY);
}

static void send_hello(struct babel *babel, struct neighbour *neighbour)
{
    struct tlv_writer writer = {0};
    tlv_write(&writer, &(struct tlv){.type = TLV_HELLO,
                                     .seqno = babel->hello_seqnos[neighbour->tunnel]++,
                                     .interval = HELLO_INTERVAL / CENTISECOND,
                                     .stamped = true,
                                     .stamps = {(uint32_t)babel->now}});
    neighbour->rxcost_sent = rxcost(babel, neighbour);
    if (neighbour->was_alive)
        tlv_write(&writer, &(struct tlv){.type = TLV_IHU,
                                         .metric = neighbour->rxcost_sent,
                                         .interval = IHU_INTERVAL / CENTISECOND,
                                         .stamped = neighbour->has_stamp,
                                         .stamps = {neighbour->echo[0], neighbour->echo[1]}});
    ack_probe_add_to_hello(babel, neighbour, &writer);
    output_multicast(babel, neighbour, &writer);
    neighbour->hello_sent_at = babel->now;
    neighbour->hellos_sent += neighbour->hellos_sent <= RTT_SAMPLES;
    neighbour->hello_at =
        neighbour->hellos_sent <= RTT_SAMPLES ? babel->now + HELLO_SPACING : babel->hello_at;
}

/* Timers of many seconds are simply checked at each Hello. */
int64_t neighbour_tick(struct babel *babel, struct neighbour *neighbour)
{
    update_alive(babel, neighbour);
    if (rxcost(babel, neighbour) != neighbour->rxcost_sent)
        neighbour_hello_soon(babel, neighbour);
    if (babel->now >= neighbour->hello_at)
        send_hello(babel, neighbour);
    int64_t due = ack_probe_tick(babel, neighbour);
    uint16_t before = neighbour->cost;
    neighbour->cost = cost(babel, neighbour);
    if (neighbour->cost != before)
        rib_request_sweep(babel, babel->now);
    return earlier(due, neighbour->hello_at);
}
