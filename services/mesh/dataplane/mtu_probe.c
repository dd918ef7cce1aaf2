/* Sends and answers the probes that pmtu.c asks for, and gives each tunnel its result. */
#include "services/mesh/dataplane/mtu_probe.h"

#include "lib/base/clock.h"
#include "services/mesh/dataplane/internal.h"
#include "services/mesh/dataplane/narrow.h"

/* A foreign router would not answer, and TCP has no largest packet. */
static bool is_probed(const struct dataplane *plane, unsigned number)
{
    const struct tx *tx = &plane->tunnels[number].tx;
    return tx->child && !tx->child->narrowed && tx->path.port && tx->path.transport == TUNNEL_UDP &&
           plane->table && !plane->table->routers[number];
}

static void send_probe(struct tx *tx, struct narrow_probe probe)
{
    uint8_t packet[TUNNEL_MTU + ESP_TRAILER_MAX];
    size_t size = narrow_write_probe(&probe, packet);
    tx_send_probe(tx, LOOP_THREAD, &(struct tx_packet){packet, (uint32_t)size, 0}, clock_ns());
}

/* The outer ECN field is set only towards an end that is known to read it (RFC 6040 4.3). */
static void apply(struct dataplane_tunnel *tunnel)
{
    tunnel->tx.mtu = tunnel->pmtu.mtu;
    tunnel->tx.copies_ecn = tunnel->pmtu.answered;
}

int64_t mtu_probe_tick(struct dataplane *plane, unsigned number, int64_t now)
{
    struct dataplane_tunnel *tunnel = &plane->tunnels[number];
    struct tx *tx = &tunnel->tx;
    if (!is_probed(plane, number))
        return INT64_MAX;
    size_t size = pmtu_tick(&tunnel->pmtu, tx->sent_large, now);
    if (size) {
        tx->sent_large = false;
        send_probe(tx, (struct narrow_probe){false, (uint16_t)size, tunnel->pmtu.round});
        send_probe(tx, (struct narrow_probe){false, NARROW_PROBE_MIN, tunnel->pmtu.round});
    }
    apply(tunnel);
    return pmtu_next(&tunnel->pmtu, tx->sent_large);
}

bool mtu_probe_receive(struct dataplane *plane, unsigned from, const uint8_t *packet, size_t size)
{
    struct narrow_probe probe;
    if (from >= TUNNELS_MAX || !narrow_read_probe(packet, size, &probe))
        return false;
    struct dataplane_tunnel *tunnel = &plane->tunnels[from];
    if (!is_probed(plane, from))
        return true;
    if (probe.is_answer) {
        pmtu_answered(&tunnel->pmtu, probe.round, probe.size, clock_ms());
        apply(tunnel);
    } else {
        pmtu_probed(&tunnel->pmtu, clock_ms());
        send_probe(&tunnel->tx, (struct narrow_probe){true, probe.size, probe.round});
    }
    return true;
}

struct mtu_probe_result mtu_probe_result(const struct dataplane *plane, unsigned number)
{
    const struct tx *tx = &plane->tunnels[number].tx;
    return (struct mtu_probe_result){tx->copies_ecn ? tx->mtu : 0, tx->copies_ecn};
}
