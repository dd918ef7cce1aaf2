/* Keeps the results of probes, and decides for one call which probes to start and whether the route
 * is known. No I/O; times are in ms. */
#pragma once

#include "proto/candidate.h"
#include "services/router/candidates.h"

#define CHOICE_BEST_KEPT_MS 300000 /* how long a success on the best wire is used */
#define CHOICE_KEPT_MS 3000        /* and any other result */
#define CHOICE_SHARE_MS 250        /* a probe still under way that is this young counts as fresh */
#define CHOICE_FAN_OUT_MS 50       /* lower wires are left alone for this long */
#define PROBE_PROBLEM_MAX 200

enum probe_state {
    PROBE_UNTRIED,
    PROBE_PROBING,
    PROBE_OK,
    PROBE_FAILED,
    PROBE_UNTRUSTED,
    PROBE_AVOIDED,
};

struct probe_record {
    enum probe_state state; /* untried, ok, failed or untrusted */
    int64_t began, ended;
    bool silent; /* nothing came back, or a job has since lost the wire */
    enum candidate_failure failure;
    bool slow; /* it answered, but too slowly for a call to be sure to have waited */
    double rtt_ms;
    struct protection protection; /* if ok */
    bool unproven; /* it needs TLS, as answers could come through another link unnoticed */
    char problem[PROBE_PROBLEM_MAX];
};

struct probe_entry {
    struct candidate candidate;
    struct probe_record result; /* of the newest probe that has ended */
    uint64_t probe;             /* the id of the newest that has not, or 0 */
    int64_t probe_began;
    uint64_t patient_probe; /* the id of the one that waits for a slow wire, or 0 */
    bool late;              /* that probe has not connected in the time that a local wire needs */
};

/* A peer's candidates with what probes have shown of each. Results are kept, not routes, so a
 * change of links voids exactly what it touches. Start from {0}. */
struct probe_cache {
    struct probe_entry *items;
    size_t count;
};

/* Takes new candidates and keeps what is known of those that stay. True if they differ. */
bool probe_cache_update(struct probe_cache *cache, const struct candidate *candidates,
                        size_t count);
struct probe_entry *probe_cache_find(const struct probe_cache *cache,
                                     const struct candidate *candidate);
/* Probes of one candidate may overlap; the one that began last counts. */
void probe_cache_record(struct probe_entry *entry, uint64_t probe,
                        const struct probe_record *result);
void probe_cache_free(struct probe_cache *cache);

struct choice_request {
    int64_t asked;
    bool fresh, all;
    bool thorough; /* for a person: shares no probe, and waits for every one */
    struct strings avoid;
};

struct choice {
    enum probe_state
        states[LIMIT_CANDIDATES];     /* each candidate's; untried if its result is too old */
    bool start[LIMIT_CANDIDATES];     /* probe these now */
    const struct probe_entry *winner; /* the first that is ok so far, or NULL */
    bool settled;                     /* nothing is left to wait for */
};

void choice_make(const struct probe_cache *cache, const struct choice_request *request, int64_t now,
                 struct choice *out);
/* Whether there is no winner, but waiting may bring one. */
bool choice_may_answer(const struct probe_cache *cache, const struct choice *choice);
/* Discards the successes of the candidates that the caller found dead, for later calls too. */
void choice_forget_avoided(struct probe_cache *cache, const struct choice_request *request);
