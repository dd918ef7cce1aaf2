#include "services/mesh/probe.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/os/random.h"
#include "proto/overlay.h"
#include "services/mesh/forward/ipedit.h"
#include "services/mesh/forward/srh.h"

#define MS 1000000LL
#define TIMEOUT_MIN_MS 250
#define TIMEOUT_MAX_MS 4000
#define MEASURE_LIFE_MS 30000
#define MEASURE_HOP_LIMIT 64

/* A request that awaits its answer. Its token is random, so only those who saw it can answer. */
struct pending {
    uint64_t token; /* 0 if there is none */
    int64_t sent_ns;
};

struct measure {
    struct pending pending;
    struct address target;
    unsigned via;
    double rtt_ms;
    int64_t answered_ns, timeout_ms;
};

struct waiter {
    struct pending pending;
    probe_fn *done;
    void *context;
};

struct probe {
    struct loop *loop;
    struct dataplane *plane;
    struct address address;
    struct measure measures[TUNNELS_MAX];
    struct waiter waiters[PROBE_WAITING_MAX];
};

struct probe *probe_new(struct loop *loop, struct dataplane *plane, const struct address *node)
{
    struct probe *probe = memory_zeroed(sizeof *probe);
    probe->loop = loop;
    probe->plane = plane;
    probe->address = overlay_address(node, OVERLAY_PROBE);
    return probe;
}

static void finish(struct waiter *waiter, const struct probe_result *result)
{
    waiter->pending.token = 0;
    waiter->done(waiter->context, result);
}

static void on_timeout(void *waiter)
{
    finish(waiter, &(struct probe_result){.outcome = PROBE_SILENCE});
}

void probe_free(struct probe *probe)
{
    for (size_t i = 0; probe && i < PROBE_WAITING_MAX; i++) {
        struct waiter *waiter = &probe->waiters[i];
        loop_cancel(probe->loop, on_timeout, waiter);
        if (waiter->pending.token)
            finish(waiter, &(struct probe_result){.outcome = PROBE_CANCELLED});
    }
    free(probe);
}

static struct pending send_request(struct probe *probe, const struct probe_request *request)
{
    struct pending pending;
    random_bytes(&pending.token, sizeof pending.token);
    pending.token |= 1;
    uint8_t room[FORWARD_HEADROOM + ICMP_SIZE_MAX];
    struct forward_packet packet = {.data = room + FORWARD_HEADROOM};
    packet.size = icmp_write_probe(packet.data, &request->from, &request->to, request->hop_limit,
                                   pending.token);
    struct ipview inner;
    if (request->policy) {
        if (!ipview_read(&inner, packet.data, packet.size))
            abort();
        srh_wrap(&packet, &inner, &probe->address, request->policy);
        ipedit_hop_limit(packet.data, request->outer_hop_limit);
    }
    pending.sent_ns = clock_ns();
    dataplane_send_routed(probe->plane, packet.data, packet.size);
    return pending;
}

bool probe_send(struct probe *probe, const struct probe_request *request, probe_fn *done,
                void *context)
{
    for (size_t i = 0; i < PROBE_WAITING_MAX; i++) {
        struct waiter *waiter = &probe->waiters[i];
        if (waiter->pending.token)
            continue;
        *waiter = (struct waiter){send_request(probe, request), done, context};
        loop_after(probe->loop, request->timeout_ms, on_timeout, waiter);
        return true;
    }
    return false;
}

void probe_measure(struct probe *probe, const struct forward_table *table, unsigned tunnel,
                   const struct address *node, int64_t age_ms)
{
    struct measure *measure = &probe->measures[tunnel];
    struct probe_request request = {probe->address, overlay_address(node, OVERLAY_PROBE),
                                    .hop_limit = MEASURE_HOP_LIMIT};
    unsigned via = forward_table_port(table, &request.from, &request.to);
    if (!address_equal(&measure->target, &request.to) || measure->via != via)
        *measure = (struct measure){.target = request.to, .via = via, .timeout_ms = TIMEOUT_MIN_MS};
    int64_t wait_ms = measure->pending.token ? measure->timeout_ms : age_ms;
    if (via == tunnel || via >= TUNNELS_MAX ||
        (measure->pending.sent_ns && clock_ns() - measure->pending.sent_ns < wait_ms * MS))
        return;
    /* It was lost, or the path is slower than we waited for. */
    if (measure->pending.token && measure->timeout_ms < TIMEOUT_MAX_MS)
        measure->timeout_ms *= 2;
    measure->pending = send_request(probe, &request);
}

double probe_rtt_ms(const struct probe *probe, unsigned tunnel)
{
    const struct measure *measure = &probe->measures[tunnel];
    return clock_ns() - measure->answered_ns < MEASURE_LIFE_MS * MS ? measure->rtt_ms : 0;
}

static double elapsed_ms(const struct pending *pending, int64_t arrived_ns)
{
    /* A batch is stamped when it starts, which can be before one of its packets was sent. */
    return (double)((arrived_ns > pending->sent_ns ? arrived_ns : clock_ns()) - pending->sent_ns) /
           MS;
}

static void handle_answer(struct probe *probe, struct probe_result *result, int64_t arrived_ns)
{
    uint64_t token = result->answer.token;
    for (struct waiter *waiter = probe->waiters; waiter < probe->waiters + PROBE_WAITING_MAX;
         waiter++) {
        if (waiter->pending.token != token)
            continue;
        result->rtt_ms = elapsed_ms(&waiter->pending, arrived_ns);
        loop_cancel(probe->loop, on_timeout, waiter);
        finish(waiter, result);
        return;
    }
    for (struct measure *measure = probe->measures; measure < probe->measures + TUNNELS_MAX;
         measure++) {
        if (measure->pending.token != token)
            continue;
        bool reached = result->answer.kind == ICMP_KIND_REPLY;
        measure->rtt_ms = reached ? elapsed_ms(&measure->pending, arrived_ns) : 0;
        measure->answered_ns = arrived_ns;
        measure->pending.token = 0;
    }
}

static void reflect(struct probe *probe, const struct ipview *request)
{
    uint8_t reply[TUNNEL_MTU];
    if (request->size > sizeof reply)
        return;
    memcpy(reply, request->data, request->size);
    icmp_reflect6(reply, request);
    dataplane_send_routed(probe->plane, reply, IPVIEW_HEADER6 + request->size - request->payload);
}

bool probe_receive(struct probe *probe, const uint8_t *packet, size_t size, int64_t arrived_ns)
{
    struct ipview view;
    if (!ipview_read(&view, packet, size) || !ipview_is_icmp(&view))
        return false;
    if (!icmp_checksum_holds(&view))
        return true;
    struct probe_result result = {PROBE_ANSWERED, .from = bits_address(view.from, view.ipv6)};
    if (icmp_read_probe_answer(&view, &result.answer) && result.answer.token)
        handle_answer(probe, &result, arrived_ns);
    else if (view.ipv6 && bits_equal(view.to, bits_of(&probe->address)) &&
             icmp_read(&view).kind == ICMP_KIND_REQUEST)
        reflect(probe, &view);
    return true;
}
