#include "services/transfer/client/failover.h"

#include <string.h>

#include "lib/base/text.h"
#include "proto/candidate.h"

static size_t find(const struct failover *failover, const char *interface)
{
    size_t i = 0;
    while (i < failover->count && strcmp(failover->wires[i].interface, interface) != 0)
        i++;
    return i;
}

void failover_lost(struct failover *failover, const char *interface)
{
    size_t i = find(failover, interface);
    if (i == LIMIT_JOB_WIRES)
        return;
    if (i == failover->count)
        text_copy(failover->wires[failover->count++].interface, LIMIT_INTERFACE + 1, interface);
    int64_t hold = failover->wires[i].hold_ms ? failover->wires[i].hold_ms * 2 : FAILOVER_HOLD_MS;
    failover->wires[i].hold_ms = hold < FAILOVER_HOLD_MAX_MS ? hold : FAILOVER_HOLD_MAX_MS;
    failover->wires[i].working_since = 0;
}

void failover_links_changed(struct failover *failover)
{
    for (size_t i = 0; i < failover->count; i++)
        failover->wires[i].working_since = 0;
}

bool failover_forbids(const struct msg_route *route, const struct connector *in_use)
{
    for (size_t i = 0; i < route->candidates.count && !in_use->tls; i++) {
        const struct msg_candidate *candidate = &route->candidates.items[i];
        if (candidate->index == in_use->index && strcmp(candidate->address, in_use->address) == 0)
            return candidate_works(candidate) && candidate->tls;
    }
    return false;
}

static void observe(struct failover *failover, const struct msg_route *route, int64_t now)
{
    for (size_t i = 0; i < failover->count; i++) {
        bool working = false;
        for (size_t k = 0; k < route->candidates.count; k++) {
            const struct msg_candidate *candidate = &route->candidates.items[k];
            working = working || (candidate_works(candidate) &&
                                  strcmp(candidate->interface, failover->wires[i].interface) == 0);
        }
        if (!working || !failover->wires[i].working_since)
            failover->wires[i].working_since = working ? now : 0;
    }
}

static bool is_trusted(const struct failover *failover, const char *interface, int64_t now)
{
    size_t i = find(failover, interface);
    return i == failover->count ||
           now - failover->wires[i].working_since >= failover->wires[i].hold_ms;
}

static bool is_physical(const struct connector *connector)
{
    return wire_is_physical(wire_parse(connector->link));
}

static bool is_routed(const struct connector *connector)
{
    return strcmp(connector->kind, CANDIDATE_ROUTED) == 0;
}

static bool go_side_by_side(const struct connector *a, const struct connector *b, bool bond)
{
    return bond && is_physical(a) && is_physical(b) && strcmp(a->interface, b->interface) != 0;
}

bool failover_replaces(const struct connector *fresh, const struct connector *old, bool bond)
{
    if (go_side_by_side(fresh, old, bond))
        return false;
    if (is_physical(fresh) && is_physical(old) && is_routed(fresh) != is_routed(old))
        return is_routed(old);
    enum wire link = wire_parse(fresh->link), old_link = wire_parse(old->link);
    return link < old_link || (link == old_link && wire_parse(fresh->kind) == WIRE_THUNDERBOLT &&
                               wire_parse(old->kind) != WIRE_THUNDERBOLT);
}

static bool gains(const struct connector *fresh, const struct connector *others, size_t count,
                  bool bond)
{
    for (size_t i = 0; i < count; i++) {
        if (!go_side_by_side(fresh, &others[i], bond) &&
            !failover_replaces(fresh, &others[i], bond))
            return false;
    }
    return true;
}

size_t failover_pick(struct failover *failover, const struct msg_route *route, bool bond,
                     const char *only, const struct connector *in_use, size_t in_use_count,
                     int64_t now, struct connector out[LIMIT_WIRES])
{
    size_t count = 0;
    observe(failover, route, now);
    for (size_t i = 0; i < route->candidates.count && in_use_count + count < LIMIT_WIRES; i++) {
        const struct msg_candidate *candidate = &route->candidates.items[i];
        struct connector fresh = connector_of(route, candidate);
        /* With nothing else, any wire that works will do. */
        if (candidate_works(candidate) && (!*only || strcmp(only, fresh.interface) == 0) &&
            (in_use_count + count == 0 || is_trusted(failover, fresh.interface, now)) &&
            gains(&fresh, in_use, in_use_count, bond) && gains(&fresh, out, count, bond))
            out[count++] = fresh;
    }
    return count;
}
