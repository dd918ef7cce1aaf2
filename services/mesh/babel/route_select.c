#include "services/mesh/babel/route_select.h"

#include <stdlib.h>

#include "services/mesh/babel/request.h"
#include "services/mesh/babel/rib.h"
#include "services/mesh/babel/updates.h"

/* A route and its metric; NULL and BABEL_INFINITY for none. */
struct candidate {
    const struct route *route;
    unsigned metric;
    unsigned noise; /* its link's jitter, as a cost */
};

static void set_selection(struct babel *babel, struct rib_entry *entry, enum entry_state state,
                          unsigned tunnel, struct distance selected)
{
    bool urgent = state != entry->state || selected.router_id != entry->selected.router_id;
    unsigned before = entry->tunnel;
    entry->state = state;
    entry->tunnel = tunnel;
    entry->selected = selected;
    babel->changed |= urgent || tunnel != before;
    bool awaited = request_is_answered(entry);
    if (urgent || awaited ||
        abs(selected.metric - entry->announced_metric) >=
            TRIGGER_THRESHOLD(entry->announced_metric)) {
        updates_queue_all(babel, entry); /* 3.7.2 */
    } else if (tunnel != before) {       /* split horizon now applies to another link */
        updates_queue(babel, entry, before);
        updates_queue(babel, entry, tunnel);
    }
}

static void hold(struct babel *babel, struct rib_entry *entry)
{
    entry->hold_until = babel->now + HOLD_LEAST;
    entry->hold_prolonged = false;
    set_selection(
        babel, entry, ENTRY_HELD, NO_TUNNEL,
        (struct distance){entry->selected.router_id, entry->selected.seqno, BABEL_INFINITY});
}

/* The hold ends when every neighbour has acknowledged the retraction. */
static void select_none(struct babel *babel, struct rib_entry *entry)
{
    if (entry->state == ENTRY_ROUTED)
        hold(babel, entry);
    if (entry->state != ENTRY_HELD)
        return;
    if (babel->now < entry->hold_until || entry->undelivered) {
        rib_request_sweep(babel, later(entry->hold_until, babel->now + UPDATE_TIMEOUT));
        return;
    }
    entry->state = ENTRY_UNREACHABLE;
    babel->changed = true;
}

static bool clearly_beats(struct candidate other, struct candidate current)
{
    unsigned noise = earlier(later(other.noise, current.noise), SWITCH_NOISE_MAX(current.metric));
    return other.route && (!current.route ||
                           other.metric + SWITCH_MARGIN(current.metric) + noise < current.metric);
}

/* Whether a state that began at `*since`, or begins now, has lasted for `time`. */
static bool has_lasted(struct babel *babel, int64_t *since, int64_t time)
{
    *since = earlier(*since, babel->now);
    if (babel->now >= *since + time)
        return true;
    rib_request_sweep(babel, *since + time);
    return false;
}

static struct candidate with_hysteresis(struct babel *babel, struct rib_entry *entry,
                                        struct candidate best, struct candidate current)
{
    bool beaten = clearly_beats(best, current);
    if (beaten && best.metric > current.metric * 3 / 4 &&
        !has_lasted(babel, &entry->beaten_since, SWITCH_AFTER))
        return current;
    entry->beaten_since = NEVER;
    return beaten ? best : current;
}

/* An unfeasible update of the route in use may be ignored (3.5.3). Doing so while a new sequence
 * number is fetched keeps packets flowing when a link further on gets slower. */
static bool may_stay_unfeasible(struct babel *babel, struct rib_entry *entry,
                                struct candidate current, struct candidate best)
{
    return current.route->heard.router_id == entry->selected.router_id &&
           current.metric < best.metric &&
           !has_lasted(babel, &entry->unfeasible_since, UNFEASIBLE_GRACE);
}

struct candidates {
    struct candidate current, feasible, unfeasible;
};

static struct candidates find_candidates(const struct babel *babel, const struct rib_entry *entry)
{
    const struct candidate none = {NULL, BABEL_INFINITY, 0};
    struct candidates candidates = {none, none, none};
    for (unsigned i = 0; i < entry->route_count; i++) {
        const struct route *route = &entry->routes[i];
        struct candidate candidate = {route, rib_metric(babel, route),
                                      babel->by_tunnel[route->tunnel]->link.jitter * COST_PER_MS /
                                          MS};
        struct candidate *best =
            rib_is_feasible(entry, candidate.route) ? &candidates.feasible : &candidates.unfeasible;
        if (candidate.metric < best->metric)
            *best = candidate;
        if (candidate.metric < BABEL_INFINITY && candidate.route->tunnel == entry->tunnel)
            candidates.current = candidate;
    }
    return candidates;
}

void route_select_run(struct babel *babel, struct rib_entry *entry)
{
    if (entry->state == ENTRY_LOCAL)
        return;
    struct candidates candidates = find_candidates(babel, entry);
    struct candidate selected = candidates.current;
    if (selected.route && !rib_is_feasible(entry, selected.route)) {
        if (may_stay_unfeasible(babel, entry, selected, candidates.feasible)) {
            request_seqno(babel, entry, selected.route);
            return;
        }
        selected = candidates.feasible;
    }
    entry->unfeasible_since = NEVER;
    selected = with_hysteresis(babel, entry, candidates.feasible, selected);
    if (selected.route)
        set_selection(babel, entry, ENTRY_ROUTED, selected.route->tunnel,
                      (struct distance){selected.route->heard.router_id,
                                        selected.route->heard.seqno, selected.metric});
    else
        select_none(babel, entry);
    /* No route is feasible (3.8.2.1), or a better one is not (3.8.2.2). */
    request_seqno(babel, entry,
                  clearly_beats(candidates.unfeasible, selected) ? candidates.unfeasible.route
                                                                 : NULL);
}

void route_select_originate(struct babel *babel, struct rib_entry *entry, uint64_t router_id)
{
    if (entry->state != ENTRY_LOCAL || entry->selected.router_id != router_id)
        entry->local_since = babel->now;
    set_selection(babel, entry, ENTRY_LOCAL, NO_TUNNEL,
                  (struct distance){router_id, entry->own_seqno, 0});
}

void route_select_withdraw(struct babel *babel, struct rib_entry *entry)
{
    hold(babel, entry);
    route_select_run(babel, entry);
}
