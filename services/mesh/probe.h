/* Sends echo requests through the dataplane and times their answers, and answers those that come
 * for this node's OVERLAY_PROBE address. For the loop's thread. */
#pragma once

#include "services/mesh/dataplane/dataplane.h"
#include "services/mesh/forward/icmp.h"

#define PROBE_WAITING_MAX 16 /* of probe_send */

struct probe;

/* `node` is this node's prefix. */
struct probe *probe_new(struct loop *loop, struct dataplane *plane, const struct address *node);
/* Cancels what is waiting. */
void probe_free(struct probe *probe);
/* Any packet from the dataplane's packet hook. False if it has nothing to do with probes. */
bool probe_receive(struct probe *probe, const uint8_t *packet, size_t size, int64_t arrived_ns);

/* Starts measuring the round trip to a tunnel's node, if `table` relays it and the last figure is
 * older than `age_ms` or was for another next hop. `node` is its prefix. */
void probe_measure(struct probe *probe, const struct forward_table *table, unsigned tunnel,
                   const struct address *node, int64_t age_ms);
/* The latest round trip to that node, or 0 if there is no recent one. */
double probe_rtt_ms(const struct probe *probe, unsigned tunnel);

struct probe_request {
    struct address from, to;
    uint8_t hop_limit;
    const struct forward_policy *policy; /* to wrap it in, with at least one segment; or NULL */
    uint8_t outer_hop_limit;
    int64_t timeout_ms;
};

enum probe_outcome {
    PROBE_ANSWERED,
    PROBE_SILENCE,
    PROBE_CANCELLED,
};

struct probe_result {
    enum probe_outcome outcome;
    struct icmp_probe_answer answer;
    struct address from;
    double rtt_ms;
};

/* Unless cancelled, it may call probe_send, which then does not fail. */
typedef void probe_fn(void *context, const struct probe_result *result);
/* Calls `done` once, later. False, with no call, if too many are waiting. */
bool probe_send(struct probe *probe, const struct probe_request *request, probe_fn *done,
                void *context);
