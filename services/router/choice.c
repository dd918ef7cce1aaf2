#include "services/router/choice.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"

struct probe_entry *probe_cache_find(const struct probe_cache *cache,
                                     const struct candidate *candidate)
{
    for (size_t i = 0; i < cache->count; i++) {
        if (candidates_same(&cache->items[i].candidate, candidate))
            return &cache->items[i];
    }
    return NULL;
}

bool probe_cache_update(struct probe_cache *cache, const struct candidate *candidates, size_t count)
{
    struct probe_cache next = {memory_zeroed((count + 1) * sizeof *next.items), count};
    bool changed = count != cache->count;
    for (size_t i = 0; i < count; i++) {
        const struct probe_entry *known = probe_cache_find(cache, &candidates[i]);
        if (known)
            next.items[i] = *known;
        next.items[i].candidate = candidates[i];
        changed = changed || !known;
    }
    probe_cache_free(cache);
    *cache = next;
    return changed;
}

void probe_cache_record(struct probe_entry *entry, uint64_t probe,
                        const struct probe_record *result)
{
    if (result->began >= entry->result.began)
        entry->result = *result;
    if (entry->probe == probe)
        entry->probe = 0;
}

void probe_cache_free(struct probe_cache *cache)
{
    free(cache->items);
    *cache = (struct probe_cache){0};
}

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
static void find_avoided(const struct probe_cache *cache, const struct choice_request *request,
                         bool *avoided)
{
    enum mention mentions[LIMIT_CANDIDATES];
    bool has_other = false;
    for (size_t i = 0; i < cache->count; i++) {
        mentions[i] = find_mention(&request->avoid, &cache->items[i].candidate);
        has_other = has_other || mentions[i] == NOT_NAMED;
    }
    for (size_t i = 0; i < cache->count; i++)
        avoided[i] = mentions[i] == NAMED || (mentions[i] == INTERFACE_NAMED && has_other);
}

void choice_forget_avoided(struct probe_cache *cache, const struct choice_request *request)
{
    bool avoided[LIMIT_CANDIDATES];
    find_avoided(cache, request, avoided);
    for (size_t i = 0; i < cache->count; i++) {
        struct probe_record *result = &cache->items[i].result;
        if (avoided[i] && result->state == PROBE_OK)
            result->state = PROBE_UNTRIED;
        result->silent = result->silent || avoided[i];
    }
}

static enum probe_state usable_state(const struct probe_cache *cache,
                                     const struct probe_entry *entry,
                                     const struct choice_request *request)
{
    const struct probe_record *result = &entry->result;
    int64_t since = request->asked - CHOICE_KEPT_MS;
    if (request->fresh)
        since = request->asked - (request->thorough ? 0 : CHOICE_SHARE_MS);
    /* A gateway that has just started asks for TLS everywhere, so that answer is not kept long. */
    bool best = result->state == PROBE_OK &&
                result->protection.tls == entry->candidate.protection.tls &&
                candidates_compare_rank(&entry->candidate, &cache->items[0].candidate) == 0;
    bool holds = request->fresh
                     ? result->began >= since && result->ended >= request->asked
                     : result->ended >= (best ? request->asked - CHOICE_BEST_KEPT_MS : since);
    /* No call could wait for a fresh probe of a slow wire, so its last answer stands in. */
    holds = holds || (result->slow && result->ended >= request->asked - CHOICE_KEPT_MS);
    if (result->state != PROBE_UNTRIED && holds)
        return result->state;
    return entry->probe && entry->probe_began >= since ? PROBE_PROBING : PROBE_UNTRIED;
}

static bool is_probably_dead(const struct probe_entry *entry)
{
    return entry->result.silent || (entry->candidate.unlikely && entry->result.state != PROBE_OK);
}

/* Whether another candidate on the same interface works and makes this one needless. One that
 * ranks above the winner is never needless. */
static bool is_redundant(const struct probe_cache *cache, const struct choice *choice,
                         const struct probe_entry *entry)
{
    if (entry < choice->winner &&
        candidates_compare_rank(&entry->candidate, &choice->winner->candidate) != 0)
        return false;
    for (size_t i = 0; i < cache->count; i++) {
        if (choice->states[i] == PROBE_OK &&
            cache->items[i].candidate.index == entry->candidate.index)
            return true;
    }
    return false;
}

/* Whether the answer must wait for this candidate. A better wire is waited for, however soon a
 * lower one answers, unless it is probably dead and has not connected. Its probe goes on
 * regardless. */
static bool must_wait_for(const struct probe_cache *cache, const struct choice_request *request,
                          const struct choice *choice, size_t at)
{
    const struct probe_entry *entry = &cache->items[at];
    if (choice->states[at] != PROBE_UNTRIED && choice->states[at] != PROBE_PROBING)
        return false;
    if (!choice->winner || request->thorough)
        return true;
    if (entry > choice->winner && !request->all)
        return false;
    if (choice->states[at] == PROBE_UNTRIED || !entry->late)
        return true;
    bool equal = candidates_compare_rank(&entry->candidate, &choice->winner->candidate) == 0;
    return !is_probably_dead(entry) && !is_redundant(cache, choice, entry) &&
           (request->all || !equal);
}

void choice_make(const struct probe_cache *cache, const struct choice_request *request, int64_t now,
                 struct choice *out)
{
    bool avoided[LIMIT_CANDIDATES];
    find_avoided(cache, request, avoided);
    *out = (struct choice){.settled = true};
    for (size_t i = 0; i < cache->count; i++) {
        out->states[i] =
            avoided[i] ? PROBE_AVOIDED : usable_state(cache, &cache->items[i], request);
        if (!out->winner && out->states[i] == PROBE_OK)
            out->winner = &cache->items[i];
    }
    /* A handshake costs both ends CPU, so a promising probe gets a head start on those below it. */
    bool fan_out = request->all || now - request->asked >= CHOICE_FAN_OUT_MS, promising = false;
    for (size_t i = 0; i < cache->count; i++) {
        const struct probe_entry *entry = &cache->items[i];
        if (!must_wait_for(cache, request, out, i))
            continue;
        out->settled = false;
        out->start[i] = out->states[i] == PROBE_UNTRIED && (fan_out || !promising);
        promising = promising || (!is_probably_dead(entry) && (out->start[i] || !entry->late));
    }
}

bool choice_may_answer(const struct probe_cache *cache, const struct choice *choice)
{
    bool answered = false, awaited = false;
    for (size_t i = 0; i < cache->count; i++) {
        const struct probe_entry *entry = &cache->items[i];
        bool ended = choice->states[i] == PROBE_FAILED || choice->states[i] == PROBE_UNTRUSTED;
        if (ended && !entry->result.silent)
            answered = answered || entry->result.failure != FAILURE_NO_ROUTE;
        else
            awaited = awaited || !entry->candidate.unlikely;
    }
    return !choice->winner && (awaited || !answered);
}
