#include "services/router/choice.h"

#include <string.h>

#include "lib/base/text.h"

enum mention {
    NOT_NAMED,
    INTERFACE_NAMED,
    NAMED,
};

static enum mention find_mention(const struct strings *avoid, const struct candidate *candidate)
{
    enum mention found = NOT_NAMED;
    for (size_t i = 0; i < avoid->count && found != NAMED; i++) {
        char text[LIMIT_ADDRESS + LIMIT_INTERFACE + 2];
        text_copy(text, sizeof text, avoid->items[i]);
        char *sign = strchr(text, '%');
        if (!sign || strcmp(sign + 1, candidate->interface) != 0)
            continue;
        *sign = '\0';
        struct address address;
        bool same =
            address_parse(text, &address) && address_equal(&address, &candidate->endpoint.address);
        found = same ? NAMED : INTERFACE_NAMED;
    }
    return found;
}

/* A wire that is cut is cut for all its addresses. Only with no other wire are they worth a try. */
static void find_avoided(const struct ways *ways, const struct wish *wish, bool *avoided)
{
    enum mention mentions[LIMIT_CANDIDATES];
    bool has_other = false;
    for (size_t i = 0; i < ways->count; i++) {
        mentions[i] = find_mention(&wish->avoid, &ways->items[i].candidate);
        has_other = has_other || mentions[i] == NOT_NAMED;
    }
    for (size_t i = 0; i < ways->count; i++)
        avoided[i] = mentions[i] == NAMED || (mentions[i] == INTERFACE_NAMED && has_other);
}

void choice_forget_avoided(struct ways *ways, const struct wish *wish)
{
    bool avoided[LIMIT_CANDIDATES];
    find_avoided(ways, wish, avoided);
    for (size_t i = 0; i < ways->count; i++) {
        struct way_result *result = &ways->items[i].result;
        if (avoided[i] && result->state == WAY_OK)
            result->state = WAY_UNTRIED;
        result->silent = result->silent || avoided[i];
    }
}

static enum way_state believe(const struct ways *ways, const struct way *way,
                              const struct wish *wish)
{
    const struct way_result *result = &way->result;
    int64_t since = wish->asked - CHOICE_KEPT_MS;
    if (wish->fresh)
        since = wish->asked - (wish->thorough ? 0 : CHOICE_SHARE_MS);
    /* A gateway that has just started asks for TLS everywhere, so that answer is not kept long. */
    bool best = result->state == WAY_OK &&
                result->protection.tls == way->candidate.protection.tls &&
                candidates_compare_rank(&way->candidate, &ways->items[0].candidate) == 0;
    bool holds = wish->fresh ? result->began >= since && result->ended >= wish->asked
                             : result->ended >= (best ? wish->asked - CHOICE_BEST_KEPT_MS : since);
    /* No call could wait for a fresh probe of a slow wire, so its last answer stands in. */
    holds = holds || (result->slow && result->ended >= wish->asked - CHOICE_KEPT_MS);
    if (result->state != WAY_UNTRIED && holds)
        return result->state;
    return way->probe && way->probe_began >= since ? WAY_PROBING : WAY_UNTRIED;
}

static bool is_doubtful(const struct way *way)
{
    return way->result.silent || (way->candidate.unlikely && way->result.state != WAY_OK);
}

/* Whether a way that works is as good as this one. Before the winner that takes an equal rank;
 * after it, where only the set of working interfaces matters, the same interface. */
static bool has_stand_in(const struct ways *ways, const struct choice *choice,
                         const struct way *way)
{
    if (way < choice->winner &&
        candidates_compare_rank(&way->candidate, &choice->winner->candidate) != 0)
        return false;
    for (size_t i = 0; i < ways->count; i++) {
        if (choice->states[i] == WAY_OK && ways->items[i].candidate.index == way->candidate.index)
            return true;
    }
    return false;
}

/* A better wire is waited for, however soon a lower one answers. The exception is one that there is
 * reason to think dead and that has not even connected: its probe goes on, for the next call. */
static bool holds_up(const struct ways *ways, const struct wish *wish, const struct choice *choice,
                     size_t at)
{
    const struct way *way = &ways->items[at];
    if (choice->states[at] != WAY_UNTRIED && choice->states[at] != WAY_PROBING)
        return false;
    if (!choice->winner || wish->thorough)
        return true;
    if (way > choice->winner && !wish->all)
        return false;
    if (choice->states[at] == WAY_UNTRIED || !way->late)
        return true;
    bool equal = candidates_compare_rank(&way->candidate, &choice->winner->candidate) == 0;
    return !is_doubtful(way) && !has_stand_in(ways, choice, way) && (wish->all || !equal);
}

void choice_make(const struct ways *ways, const struct wish *wish, int64_t now, struct choice *out)
{
    bool avoided[LIMIT_CANDIDATES];
    find_avoided(ways, wish, avoided);
    *out = (struct choice){.settled = true};
    for (size_t i = 0; i < ways->count; i++) {
        out->states[i] = avoided[i] ? WAY_AVOIDED : believe(ways, &ways->items[i], wish);
        if (!out->winner && out->states[i] == WAY_OK)
            out->winner = &ways->items[i];
    }
    /* A handshake costs both ends CPU, so a promising probe gets a head start on those below it. */
    bool fan_out = wish->all || now - wish->asked >= CHOICE_FAN_OUT_MS, promising = false;
    for (size_t i = 0; i < ways->count; i++) {
        const struct way *way = &ways->items[i];
        if (!holds_up(ways, wish, out, i))
            continue;
        out->settled = false;
        out->start[i] = out->states[i] == WAY_UNTRIED && (fan_out || !promising);
        promising = promising || (!is_doubtful(way) && (out->start[i] || !way->late));
    }
}

bool choice_may_answer(const struct ways *ways, const struct choice *choice)
{
    bool answered = false, awaited = false;
    for (size_t i = 0; i < ways->count; i++) {
        const struct way *way = &ways->items[i];
        bool ended = choice->states[i] == WAY_FAILED || choice->states[i] == WAY_UNTRUSTED;
        if (ended && !way->result.silent)
            answered = answered || way->result.failure != FAILURE_NO_ROUTE;
        else
            awaited = awaited || !way->candidate.unlikely;
    }
    return !choice->winner && (awaited || !answered);
}
