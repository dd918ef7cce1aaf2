/* Turns one link's noisy measurements into costs that change only when the link has. */
#pragma once

#include <stdbool.h>

#include "services/mesh/babel/tuning.h"

/* Bad news of one kind, which the link's own traffic may have caused. */
struct gauge_doubt {
    int64_t since;        /* when it began; NEVER without any */
    int64_t fooled_until; /* such news has left with the traffic before */
    bool on_trial;        /* believed under load, and not yet seen without */
};

struct gauge {
    int32_t samples[RTT_SAMPLES]; /* the newest first */
    unsigned count;
    unsigned settled; /* how many were taken since the round trip last moved */
    int64_t rtt;      /* the one believed; negative until measured */
    int64_t rtt_before, jitter;
    double loss, loss_believed; /* the share of round trips that fail */
    struct gauge_doubt slower, lossier;
    uint64_t carried;
    int64_t carried_at, busy_until;
    unsigned outages;
    int64_t probation_until;
};

void gauge_reset(struct gauge *gauge);
void gauge_forget_rtt(struct gauge *gauge);
void gauge_rtt(struct gauge *gauge, int64_t sample, int64_t now);
void gauge_probe(struct gauge *gauge, bool answered, int64_t now);
void gauge_carried(struct gauge *gauge, uint64_t bytes, int64_t now);
/* An outage has ended. */
void gauge_outage(struct gauge *gauge, int64_t now);
/* A tunnel that is dialled again keeps its record of outages, and nothing else. */
void gauge_inherit(struct gauge *gauge, const struct gauge *old, bool was_out, int64_t now);

/* The round trip of the last few samples, queues included; 0 until measured. */
int64_t gauge_recent_rtt(const struct gauge *gauge);
unsigned gauge_rtt_cost(const struct gauge *gauge);
/* For a hop, its loss and its outages. */
unsigned gauge_rxcost(const struct gauge *gauge, int64_t now);
