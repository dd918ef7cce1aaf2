/* Turns one link's noisy measurements into costs that change only when the link has. */
#pragma once

#include <stdbool.h>

#include "services/mesh/babel/tuning.h"

/* A rise in delay or in loss, which the link's own traffic may have caused. */
struct link_cost_rise {
    int64_t since;             /* when it began; NEVER without any */
    int64_t self_caused_until; /* an earlier rise ended with the traffic */
    bool unconfirmed;          /* accepted under load, and not yet seen on the idle link */
};

struct link_cost {
    int32_t samples[RTT_SAMPLES]; /* the newest first */
    unsigned count;
    unsigned settled; /* how many were taken since the round trip last moved */
    int64_t rtt;      /* the one that is priced; negative until measured */
    int64_t rtt_before, jitter;
    double loss, loss_priced; /* the share of round trips that fail */
    struct link_cost_rise delay_rise, loss_rise;
    uint64_t bytes;
    int64_t bytes_at, busy_until;
    unsigned outages;
    int64_t penalty_until;
};

void link_cost_reset(struct link_cost *link);
void link_cost_forget_rtt(struct link_cost *link);
void link_cost_add_rtt(struct link_cost *link, int64_t sample, int64_t now);
void link_cost_add_probe(struct link_cost *link, bool answered, int64_t now);
void link_cost_add_traffic(struct link_cost *link, uint64_t bytes, int64_t now);
/* An outage has ended. */
void link_cost_outage(struct link_cost *link, int64_t now);
/* A tunnel with a new session keeps its record of outages, and nothing else. */
void link_cost_inherit(struct link_cost *link, const struct link_cost *old, bool was_out,
                       int64_t now);

/* The round trip of the last few samples, queues included; 0 until measured. */
int64_t link_cost_recent_rtt(const struct link_cost *link);
unsigned link_cost_of_rtt(const struct link_cost *link);
/* For a hop, its loss and its outages. */
unsigned link_cost_rxcost(const struct link_cost *link, int64_t now);
