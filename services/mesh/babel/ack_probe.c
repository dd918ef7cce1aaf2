#include "services/mesh/babel/ack_probe.h"
#include "services/mesh/babel/output.h"

#include <string.h>

static struct tlv new_probe(struct babel *babel, struct neighbour *neighbour)
{
    uint16_t opaque = OPAQUE_PROBE | neighbour->probes_sent++;
    neighbour->probes[opaque % PROBES_PENDING] = (struct probe){opaque, babel->now};
    neighbour->probed_at = babel->now;
    /* The shortest interval, because some routers wait for most of it. */
    return (struct tlv){.type = TLV_ACK_REQUEST, .opaque = opaque, .interval = 1};
}

/* Probes are counted, not only timed, so that a stall of this process is not taken for a cut. */
static int64_t lost_at(const struct neighbour *neighbour)
{
    if (neighbour->unanswered < PROBES_FATAL)
        return NEVER;
    return neighbour->suspected_at + PROBE_SPACING + link_cost_recent_rtt(&neighbour->link);
}

bool ack_probe_link_is_down(const struct babel *babel, const struct neighbour *neighbour)
{
    return babel->now >= lost_at(neighbour);
}

void ack_probe_heard(struct neighbour *neighbour)
{
    if (neighbour->alive)
        neighbour->unanswered = 0;
}

void ack_probe_hello(struct babel *babel, struct neighbour *neighbour, bool after_gap)
{
    if (!neighbour->answers)
        link_cost_add_probe(&neighbour->link, !after_gap, babel->now);
    else if (after_gap && neighbour->link.loss_priced == 0)
        neighbour->probes_wanted = PROBES_AFTER_LOSS;
    else if (neighbour->link.loss < LOSS_CLEAN)
        link_cost_add_probe(&neighbour->link, true, babel->now);
}

void ack_probe_ack(struct babel *babel, struct neighbour *neighbour, uint16_t opaque,
                   int64_t arrived)
{
    struct probe *probe = &neighbour->probes[opaque % PROBES_PENDING];
    if (probe->opaque == opaque) {
        probe->opaque = 0;
        link_cost_add_probe(&neighbour->link, true, babel->now);
        if (babel->now >= neighbour->stamped_until)
            link_cost_add_rtt(&neighbour->link, later(arrived - probe->sent, 0), babel->now);
    }
    /* What was sent before a link came up says nothing of its loss. */
    if (!neighbour->alive || !neighbour->answers)
        memset(neighbour->probes, 0, sizeof neighbour->probes);
    neighbour->answers = true;
    neighbour->unanswered = 0;
}

void ack_probe_add_to_hello(struct babel *babel, struct neighbour *neighbour,
                            struct tlv_writer *writer)
{
    if (neighbour->alive && neighbour->answers && neighbour->hello_interval <= HELLO_INTERVAL &&
        babel->now < neighbour->stamped_until)
        return;
    struct tlv probe = new_probe(babel, neighbour);
    tlv_write(writer, &probe);
}

static void count_lost(struct babel *babel, struct neighbour *neighbour)
{
    int64_t overdue = babel->now - PROBE_TIMEOUT - 2 * link_cost_recent_rtt(&neighbour->link);
    for (struct probe *probe = neighbour->probes; probe < neighbour->probes + PROBES_PENDING;
         probe++) {
        if (probe->opaque && probe->sent < overdue) {
            probe->opaque = 0;
            link_cost_add_probe(&neighbour->link, false, babel->now);
        }
    }
}

static int64_t probe_at(const struct neighbour *neighbour)
{
    int64_t soonest = neighbour->probed_at + PROBE_SPACING;
    if (!neighbour->alive) /* it is heard again, so check that it hears us */
        return neighbour->heard_at > neighbour->probed_at ? soonest : NEVER;
    if (neighbour->probes_wanted)
        return soonest;
    int64_t on_silence = later(soonest, neighbour->heard_at + SILENCE);
    bool lossy = neighbour->link.loss >= LOSS_CLEAN;
    return lossy ? earlier(on_silence, soonest + PROBE_SPACING) : on_silence;
}

int64_t ack_probe_tick(struct babel *babel, struct neighbour *neighbour)
{
    if (!neighbour->answers)
        return NEVER;
    if (neighbour->alive && !neighbour->unanswered)
        count_lost(babel, neighbour);
    if (babel->now >= probe_at(neighbour)) {
        struct tlv probe = new_probe(babel, neighbour);
        output_unicast(babel, neighbour, &probe);
        neighbour->probes_wanted -= neighbour->probes_wanted > 0;
        if (babel->now >= neighbour->heard_at + SILENCE && neighbour->unanswered < PROBES_FATAL) {
            neighbour->unanswered++;
            neighbour->suspected_at = babel->now;
        }
    }
    return earlier(probe_at(neighbour), neighbour->alive ? lost_at(neighbour) : NEVER);
}
