#include "services/router/report.h"

#include <string.h>

#define CLAUSES_MAX 16 /* with PROBE_PROBLEM_MAX, keeps the reason under LIMIT_REASON */

struct reason {
    const struct report_facts *facts;
    struct arena *arena;
    const char *text;
    unsigned clauses;
    bool apart; /* the mesh won and no physical link had a candidate, which is said once */
};

static enum probe_state state_of(const struct report_facts *facts, const struct probe_entry *entry)
{
    return facts->choice->states[entry - facts->cache->items];
}

static const char *problem_of(const struct report_facts *facts, const struct probe_entry *entry)
{
    enum probe_state state = state_of(facts, entry);
    if (state == PROBE_AVOIDED)
        return "a job has just lost this wire";
    if (state == PROBE_FAILED || state == PROBE_UNTRUSTED)
        return entry->result.problem;
    return state == PROBE_PROBING && entry->late ? "no answer yet" : "";
}

static struct msg_candidate describe(const struct report_facts *facts,
                                     const struct probe_entry *entry, struct arena *arena)
{
    static const enum candidate_state states[] = {[PROBE_UNTRIED] = CANDIDATE_PENDING,
                                                  [PROBE_PROBING] = CANDIDATE_PENDING,
                                                  [PROBE_OK] = CANDIDATE_OK,
                                                  [PROBE_FAILED] = CANDIDATE_FAILED,
                                                  [PROBE_UNTRUSTED] = CANDIDATE_UNTRUSTED,
                                                  [PROBE_AVOIDED] = CANDIDATE_FAILED};
    const struct candidate *candidate = &entry->candidate;
    enum probe_state state = state_of(facts, entry);
    struct protection protection =
        state == PROBE_OK ? entry->result.protection : candidate->protection;
    enum candidate_failure failure = state == PROBE_AVOIDED ? FAILURE_SILENT : FAILURE_NONE;
    if (state == PROBE_FAILED || state == PROBE_UNTRUSTED)
        failure = entry->result.failure;
    return (struct msg_candidate){
        .kind = candidates_kind_name(protection.kind),
        .link = wire_name(candidate->link),
        .peer_link = wire_name(candidate->endpoint.wire),
        .interface = candidate->interface,
        .index = candidate->index,
        .address = arena_text(arena, address_format(&candidate->endpoint.address).text),
        .port = candidate->endpoint.port,
        .tls = protection.tls || facts->encrypt_always,
        .streams = candidates_streams(protection.kind),
        .state = candidate_state_name(states[state]),
        .failure = candidate_failure_name(failure),
        .rtt_ms = state == PROBE_OK || state == PROBE_UNTRUSTED ? entry->result.rtt_ms : 0,
        .problem = problem_of(facts, entry)};
}

static void add(struct reason *reason, const char *clause)
{
    if (reason->clauses++ <= CLAUSES_MAX)
        reason->text =
            arena_format(reason->arena, "%s%s%s", reason->text, *reason->text ? "; " : "",
                         reason->clauses > CLAUSES_MAX ? "and more" : clause);
}

static const char *explain_protection(const struct report_facts *facts,
                                      const struct probe_entry *entry, struct arena *arena)
{
    const struct candidate *candidate = &entry->candidate;
    struct protection agreed = entry->result.protection;
    const char *peer = facts->peer->name;
    if (agreed.kind == ROUTE_LAN && candidate->link == WIRE_THUNDERBOLT)
        return arena_format(arena, "with TLS, as %s does not call this cable Thunderbolt", peer);
    if (agreed.kind == ROUTE_LAN && candidate->endpoint.wire == WIRE_THUNDERBOLT)
        return arena_format(arena, "with TLS, as only %s calls this cable Thunderbolt", peer);
    if (agreed.kind == ROUTE_ROUTED)
        return "through a router, with TLS";
    if (candidate->protection.tls)
        return "with TLS";
    if (facts->encrypt_always)
        return "with TLS, as encrypt = always";
    if (entry->result.unproven)
        return "with TLS, as this system cannot prove the wire at that address";
    if (agreed.tls)
        return arena_format(arena, "with TLS, as %s asks for it", peer);
    return agreed.kind == ROUTE_TAILNET ? "plain, as the tunnel encrypts"
                                        : "plain, as both ends call this cable Thunderbolt";
}

/* An answer says more than silence, and a likely address more than a guess. */
static int weight(const struct report_facts *facts, const struct probe_entry *entry)
{
    if (state_of(facts, entry) == PROBE_UNTRUSTED)
        return 4;
    return 1 + !entry->candidate.unlikely * 2 + !entry->result.silent;
}

/* Of the candidates through a link that lost, the one whose problem says most; NULL if none did. */
static const struct probe_entry *find_loser(const struct report_facts *facts,
                                            const struct msg_link *link)
{
    const struct probe_entry *winner = facts->choice->winner, *loser = NULL;
    for (size_t i = 0; i < facts->cache->count && &facts->cache->items[i] != winner; i++) {
        const struct probe_entry *entry = &facts->cache->items[i];
        bool beside_winner = winner && winner->candidate.link == entry->candidate.link &&
                             entry->candidate.unlikely && state_of(facts, entry) != PROBE_UNTRUSTED;
        if (entry->candidate.index == link->index && !beside_winner &&
            (!loser || weight(facts, entry) > weight(facts, loser)))
            loser = entry;
    }
    return loser;
}

/* NULL if there is nothing to say. */
static const char *explain_link(const struct reason *reason, const struct msg_link *link, bool lost)
{
    const struct probe_entry *loser = find_loser(reason->facts, link);
    const char *peer = reason->facts->peer->name;
    if (loser) {
        const char *problem = problem_of(reason->facts, loser);
        return arena_format(reason->arena, "%s on %s%s: %s",
                            address_format(&loser->candidate.endpoint.address).text,
                            link->interface,
                            loser->candidate.endpoint.via ? ", through a router" : "",
                            *problem ? problem : "no answer yet");
    }
    if (!lost)
        return NULL;
    if (!link->up)
        return arena_format(reason->arena, "%s is down", link->interface);
    if (!link->addresses.count)
        return arena_format(reason->arena, "%s has no address", link->interface);
    if (reason->apart)
        return NULL;
    return arena_format(reason->arena, "%s has no private address that %s can reach", peer,
                        link->interface);
}

static void explain_wire(struct reason *reason, enum wire wire, bool lost)
{
    const struct msg_view *view = reason->facts->view;
    bool present = false;
    for (size_t i = 0; i < view->links.count; i++) {
        if (wire_parse(view->links.items[i].kind) != wire)
            continue;
        present = true;
        const char *text = explain_link(reason, &view->links.items[i], lost);
        if (text)
            add(reason, arena_format(reason->arena, "%s: %s", wire_name(wire), text));
    }
    /* The mesh is off unless it was asked for, so its absence is no news. */
    if (!present && lost && wire != WIRE_MESH && !reason->apart)
        add(reason, arena_format(reason->arena, "%s: no such link here", wire_name(wire)));
}

static const char *explain(const struct report_facts *facts, struct arena *arena)
{
    struct reason reason = {.facts = facts, .arena = arena, .text = ""};
    const struct probe_entry *winner = facts->choice->winner;
    enum wire last = winner ? winner->candidate.link : WIRE_TAILNET;
    if (winner)
        add(&reason,
            arena_format(arena, "%s on %s, %s", wire_name(last), winner->candidate.interface,
                         explain_protection(facts, winner, arena)));
    reason.apart = last == WIRE_MESH && facts->cache->items[0].candidate.link == WIRE_MESH;
    if (reason.apart)
        add(&reason, arena_format(arena, "%s has no private address on a physical link of ours",
                                  facts->peer->name));
    bool routed = winner && winner->candidate.protection.kind == ROUTE_ROUTED;
    for (enum wire wire = WIRE_THUNDERBOLT; wire <= (routed ? WIRE_WIFI : last); wire++)
        explain_wire(&reason, wire, !winner || (wire < last && !routed));
    return reason.text;
}

struct msg_route report_route(const struct report_facts *facts, struct arena *arena)
{
    size_t count = facts->cache->count;
    struct msg_route route = {
        .peer = facts->peer->name,
        .tls_sha256 = facts->peer->tls_sha256,
        .fault = facts->choice->winner ? FAULT_NONE : FAULT_UNREACHABLE,
        .may_answer = choice_may_answer(facts->cache, facts->choice),
        .reason = explain(facts, arena),
        .candidates = {arena_alloc(arena, count * sizeof(struct msg_candidate)), count}};
    for (size_t i = 0; i < count; i++) {
        route.candidates.items[i] = describe(facts, &facts->cache->items[i], arena);
        if (route.fault && facts->choice->states[i] == PROBE_UNTRUSTED)
            route.fault = FAULT_UNTRUSTED;
    }
    return route;
}
