/* A peer's candidates with what probes have shown of each. This is the router's cache: results are
 * kept, not routes, so a change of links voids exactly what it touches. No I/O; times are in ms. */
#pragma once

#include "proto/candidate.h"
#include "services/router/candidates.h"

#define WAYS_PROBLEM_MAX 200

enum way_state {
    WAY_UNTRIED,
    WAY_PROBING,
    WAY_OK,
    WAY_FAILED,
    WAY_UNTRUSTED,
    WAY_AVOIDED,
};

struct way_result {
    enum way_state state; /* untried, ok, failed or untrusted */
    int64_t began, ended;
    bool silent; /* nothing came back, or a job has since lost the wire */
    enum candidate_failure failure;
    bool slow; /* it answered, but too slowly for a call to be sure to have waited */
    double rtt_ms;
    struct protection protection; /* if ok */
    char problem[WAYS_PROBLEM_MAX];
};

struct way {
    struct candidate candidate;
    struct way_result result; /* of the newest probe that has ended */
    uint64_t probe;           /* the id of the newest that has not, or 0 */
    int64_t probe_began;
    uint64_t patient_probe; /* the id of the one that waits for a slow wire, or 0 */
    bool late;              /* that probe has not connected in the time that a local wire needs */
};

/* Start from {0}. */
struct ways {
    struct way *items;
    size_t count;
};

/* Takes new candidates and keeps what is known of those that stay. True if they differ. */
bool ways_update(struct ways *ways, const struct candidate *candidates, size_t count);
struct way *ways_find(const struct ways *ways, const struct candidate *candidate);
/* Probes of one way may overlap; the one that began last counts. */
void ways_record(struct way *way, uint64_t probe, const struct way_result *result);
void ways_free(struct ways *ways);
