#include "services/transfer/dialler/choice.h"

#include <string.h>

#include "lib/text.h"

static size_t find(const struct choice *choice, const char *interface)
{
    size_t i = 0;
    while (i < choice->count && strcmp(choice->wires[i].interface, interface) != 0)
        i++;
    return i;
}

void choice_lost(struct choice *choice, const char *interface)
{
    size_t i = find(choice, interface);
    if (i == LIMIT_JOB_WIRES)
        return;
    if (i == choice->count)
        text_copy(choice->wires[choice->count++].interface, LIMIT_INTERFACE + 1, interface);
    int64_t hold = choice->wires[i].hold_ms ? choice->wires[i].hold_ms * 2 : CHOICE_HOLD_MS;
    choice->wires[i].hold_ms = hold < CHOICE_HOLD_MAX_MS ? hold : CHOICE_HOLD_MAX_MS;
    choice->wires[i].working_since = 0;
}

void choice_doubt(struct choice *choice)
{
    for (size_t i = 0; i < choice->count; i++)
        choice->wires[i].working_since = 0;
}

static bool works(const struct msg_candidate *candidate)
{
    return strcmp(candidate->state, "ok") == 0;
}

bool choice_forbids(const struct msg_route *route, const struct approach *in_use)
{
    for (size_t i = 0; i < route->candidates.count && !in_use->tls; i++) {
        const struct msg_candidate *candidate = &route->candidates.items[i];
        if (candidate->index == in_use->index && strcmp(candidate->address, in_use->address) == 0)
            return works(candidate) && candidate->tls;
    }
    return false;
}

static void observe(struct choice *choice, const struct msg_route *route, int64_t now)
{
    for (size_t i = 0; i < choice->count; i++) {
        bool working = false;
        for (size_t k = 0; k < route->candidates.count; k++) {
            const struct msg_candidate *candidate = &route->candidates.items[k];
            working = working || (works(candidate) &&
                                  strcmp(candidate->interface, choice->wires[i].interface) == 0);
        }
        if (!working || !choice->wires[i].working_since)
            choice->wires[i].working_since = working ? now : 0;
    }
}

static bool is_trusted(const struct choice *choice, const char *interface, int64_t now)
{
    size_t i = find(choice, interface);
    return i == choice->count || now - choice->wires[i].working_since >= choice->wires[i].hold_ms;
}

static bool is_physical(const struct approach *approach)
{
    return wire_is_physical(wire_parse(approach->link));
}

static bool go_side_by_side(const struct approach *a, const struct approach *b, bool bond)
{
    return bond && is_physical(a) && is_physical(b) && strcmp(a->interface, b->interface) != 0;
}

bool choice_replaces(const struct approach *fresh, const struct approach *old, bool bond)
{
    if (go_side_by_side(fresh, old, bond))
        return false;
    enum wire link = wire_parse(fresh->link), old_link = wire_parse(old->link);
    return link < old_link || (link == old_link && wire_parse(fresh->kind) == WIRE_THUNDERBOLT &&
                               wire_parse(old->kind) != WIRE_THUNDERBOLT);
}

static bool gains(const struct approach *fresh, const struct approach *others, size_t count,
                  bool bond)
{
    for (size_t i = 0; i < count; i++) {
        if (!go_side_by_side(fresh, &others[i], bond) && !choice_replaces(fresh, &others[i], bond))
            return false;
    }
    return true;
}

size_t choice_pick(struct choice *choice, const struct msg_route *route, bool bond,
                   const char *only, const struct approach *in_use, size_t in_use_count,
                   int64_t now, struct approach out[LIMIT_WIRES])
{
    size_t count = 0;
    observe(choice, route, now);
    for (size_t i = 0; i < route->candidates.count && in_use_count + count < LIMIT_WIRES; i++) {
        const struct msg_candidate *candidate = &route->candidates.items[i];
        struct approach fresh = approach_of(route, candidate);
        /* With nothing else, any wire that works will do. */
        if (works(candidate) && (!*only || strcmp(only, fresh.interface) == 0) &&
            (in_use_count + count == 0 || is_trusted(choice, fresh.interface, now)) &&
            gains(&fresh, in_use, in_use_count, bond) && gains(&fresh, out, count, bond))
            out[count++] = fresh;
    }
    return count;
}
