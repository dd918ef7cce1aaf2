#include "services/mesh/babel/choice.h"

#include <stdlib.h>

#include "services/mesh/babel/advert.h"
#include "services/mesh/babel/request.h"
#include "services/mesh/babel/rib.h"

/* A route and its metric; NULL and BABEL_INFINITY for none. */
struct option {
    const struct route *route;
    unsigned metric;
    unsigned noise; /* its link's jitter, as a cost */
};

static void become(struct babel *babel, struct rib_entry *entry, enum entry_state state,
                   unsigned tunnel, struct distance chosen)
{
    bool urgent = state != entry->state || chosen.router_id != entry->chosen.router_id;
    unsigned before = entry->tunnel;
    entry->state = state;
    entry->tunnel = tunnel;
    entry->chosen = chosen;
    babel->changed |= urgent || tunnel != before;
    bool awaited = request_is_answered(entry);
    if (urgent || awaited ||
        abs(chosen.metric - entry->announced_metric) >= NEWSWORTHY(entry->announced_metric)) {
        advert_to_all(babel, entry); /* 3.7.2 */
    } else if (tunnel != before) {   /* the horizon has moved */
        advert_to(babel, entry, before);
        advert_to(babel, entry, tunnel);
    }
}

static void hold(struct babel *babel, struct rib_entry *entry)
{
    entry->hold_until = babel->now + HOLD_LEAST;
    entry->hold_prolonged = false;
    become(babel, entry, ENTRY_HELD, NO_TUNNEL,
           (struct distance){entry->chosen.router_id, entry->chosen.seqno, BABEL_INFINITY});
}

/* The hold ends when every neighbour has acknowledged the retraction. */
static void go_without(struct babel *babel, struct rib_entry *entry)
{
    if (entry->state == ENTRY_ROUTED)
        hold(babel, entry);
    if (entry->state != ENTRY_HELD)
        return;
    if (babel->now < entry->hold_until || entry->undelivered) {
        rib_wake(babel, later(entry->hold_until, babel->now + UPDATE_TIMEOUT));
        return;
    }
    entry->state = ENTRY_UNREACHABLE;
    babel->changed = true;
}

static bool clearly_beats(struct option rival, struct option holder)
{
    unsigned noise = earlier(later(rival.noise, holder.noise), SWITCH_NOISE_MAX(holder.metric));
    return rival.route &&
           (!holder.route || rival.metric + SWITCH_MARGIN(holder.metric) + noise < holder.metric);
}

/* Whether a state that began at `*since`, or begins now, has lasted for `time`. */
static bool has_lasted(struct babel *babel, int64_t *since, int64_t time)
{
    *since = earlier(*since, babel->now);
    if (babel->now >= *since + time)
        return true;
    rib_wake(babel, *since + time);
    return false;
}

static struct option with_hysteresis(struct babel *babel, struct rib_entry *entry,
                                     struct option best, struct option current)
{
    bool outdone = clearly_beats(best, current);
    if (outdone && best.metric > current.metric * 3 / 4 &&
        !has_lasted(babel, &entry->outdone_since, SWITCH_AFTER))
        return current;
    entry->outdone_since = NEVER;
    return outdone ? best : current;
}

/* An unfeasible update of the route in use may be ignored (3.5.3). Doing so while a new sequence
 * number is fetched keeps packets flowing when a link further on gets slower. */
static bool is_excused(struct babel *babel, struct rib_entry *entry, struct option current,
                       struct option best)
{
    return current.route->heard.router_id == entry->chosen.router_id &&
           current.metric < best.metric &&
           !has_lasted(babel, &entry->unfeasible_since, UNFEASIBLE_GRACE);
}

struct options {
    struct option current, feasible, unfeasible;
};

static struct options survey(const struct babel *babel, const struct rib_entry *entry)
{
    const struct option none = {NULL, BABEL_INFINITY, 0};
    struct options options = {none, none, none};
    for (unsigned i = 0; i < entry->route_count; i++) {
        const struct route *route = &entry->routes[i];
        struct option option = {route, rib_metric(babel, route),
                                babel->by_tunnel[route->tunnel]->gauge.jitter * COST_PER_MS / MS};
        struct option *best =
            rib_is_feasible(entry, option.route) ? &options.feasible : &options.unfeasible;
        if (option.metric < best->metric)
            *best = option;
        if (option.metric < BABEL_INFINITY && option.route->tunnel == entry->tunnel)
            options.current = option;
    }
    return options;
}

void choice_make(struct babel *babel, struct rib_entry *entry)
{
    if (entry->state == ENTRY_LOCAL)
        return;
    struct options options = survey(babel, entry);
    struct option taken = options.current;
    if (taken.route && !rib_is_feasible(entry, taken.route)) {
        if (is_excused(babel, entry, taken, options.feasible)) {
            request_seqno(babel, entry, taken.route);
            return;
        }
        taken = options.feasible;
    }
    entry->unfeasible_since = NEVER;
    taken = with_hysteresis(babel, entry, options.feasible, taken);
    if (taken.route)
        become(babel, entry, ENTRY_ROUTED, taken.route->tunnel,
               (struct distance){taken.route->heard.router_id, taken.route->heard.seqno,
                                 taken.metric});
    else
        go_without(babel, entry);
    /* Starving (3.8.2.1), or barred from a better route (3.8.2.2). */
    request_seqno(babel, entry,
                  clearly_beats(options.unfeasible, taken) ? options.unfeasible.route : NULL);
}

void choice_originate(struct babel *babel, struct rib_entry *entry, uint64_t router_id)
{
    if (entry->state != ENTRY_LOCAL || entry->chosen.router_id != router_id)
        entry->local_since = babel->now;
    become(babel, entry, ENTRY_LOCAL, NO_TUNNEL, (struct distance){router_id, entry->own_seqno, 0});
}

void choice_withdraw(struct babel *babel, struct rib_entry *entry)
{
    hold(babel, entry);
    choice_make(babel, entry);
}
