#include "services/router/candidates.h"

#include <string.h>

#include "lib/base/text.h"
#include "proto/candidate.h"

static const struct {
    const char *name;
    unsigned streams;
} kinds[] = {[ROUTE_THUNDERBOLT] = {"thunderbolt", 8},
             [ROUTE_LAN] = {"lan", 6},
             [ROUTE_ROUTED] = {CANDIDATE_ROUTED, 6},
             [ROUTE_MESH] = {"mesh", 3},
             [ROUTE_TAILNET] = {"tailnet", 3}};

const char *candidates_kind_name(enum route_kind kind)
{
    return kinds[kind].name;
}

unsigned candidates_streams(enum route_kind kind)
{
    return kinds[kind].streams;
}

static struct protection protect(const struct msg_link *link,
                                 const struct reachability_endpoint *endpoint)
{
    enum wire ours = wire_parse(link->kind);
    bool both = ours == endpoint->wire;
    if (ours == WIRE_TAILNET)
        return (struct protection){ROUTE_TAILNET, !both || link->needs_tls ||
                                                      !address_is_tailnet(&endpoint->address)};
    if (ours != WIRE_MESH && (endpoint->via || !address_is_private(&endpoint->address)))
        return (struct protection){ROUTE_ROUTED, true};
    if (ours == WIRE_THUNDERBOLT && both)
        return (struct protection){ROUTE_THUNDERBOLT, false};
    return (struct protection){ours == WIRE_MESH ? ROUTE_MESH : ROUTE_LAN, true};
}

struct protection candidates_agree(const struct candidate *candidate,
                                   const struct msg_health *health)
{
    struct protection agreed = candidate->protection;
    bool same_class = strcmp(health->class, candidates_kind_name(agreed.kind)) == 0;
    if (!same_class && agreed.kind == ROUTE_THUNDERBOLT)
        agreed.kind = ROUTE_LAN;
    agreed.tls = agreed.tls || !same_class || !health->plain;
    return agreed;
}

/* Every wire that the two share comes before any router. */
static int tier(const struct candidate *candidate)
{
    return candidate->protection.kind < ROUTE_LAN ? ROUTE_LAN : (int)candidate->protection.kind;
}

int candidates_compare_rank(const struct candidate *a, const struct candidate *b)
{
    if (tier(a) != tier(b))
        return tier(a) - tier(b);
    if (a->link != b->link)
        return (int)a->link - (int)b->link;
    if (a->protection.kind != b->protection.kind)
        return (int)a->protection.kind - (int)b->protection.kind;
    return (int)a->endpoint.wire - (int)b->endpoint.wire;
}

/* Neighbour discovery cannot answer for the wrong interface, as ARP can; and of the rest a
 * configured address is likelier than a self-assigned one. */
static int address_order(const struct address *address)
{
    bool ipv6 = address->family == AF_INET6;
    if (address_is_link_local(address))
        return ipv6 ? 0 : 3;
    return ipv6 ? 1 : 2;
}

static bool precedes(const struct candidate *a, const struct candidate *b)
{
    int order = candidates_compare_rank(a, b);
    if (!order)
        order = (int)a->protection.tls - (int)b->protection.tls;
    if (!order)
        order = address_order(&a->endpoint.address) - address_order(&b->endpoint.address);
    return order < 0;
}

static bool same_place(const struct candidate *a, const struct candidate *b)
{
    return a->index == b->index && address_equal(&a->endpoint.address, &b->endpoint.address) &&
           a->endpoint.port == b->endpoint.port;
}

bool candidates_same(const struct candidate *a, const struct candidate *b)
{
    return same_place(a, b) && candidates_compare_rank(a, b) == 0 &&
           a->protection.tls == b->protection.tls;
}

static enum reachability_evidence evidence_of(const struct candidate *candidate)
{
    return reachability_evidence(candidate->link, &candidate->endpoint);
}

/* A peer may have one link-local address on several links. The first to come stays, which is the
 * one on a link like ours. */
static size_t insert(struct candidate *list, size_t count, const struct candidate *candidate)
{
    for (size_t i = 0; i < count; i++) {
        if (same_place(&list[i], candidate))
            return count;
    }
    size_t at = count;
    while (at && precedes(candidate, &list[at - 1]))
        at--;
    if (count == LIMIT_CANDIDATES && (at == count || evidence_of(candidate) != REACHABILITY_SUBNET))
        return count;
    count += count < LIMIT_CANDIDATES;
    memmove(&list[at + 1], &list[at], (count - 1 - at) * sizeof *list);
    list[at] = *candidate;
    return count;
}

static bool is_guess(const struct candidate *candidate)
{
    return evidence_of(candidate) == REACHABILITY_GUESS;
}

/* Every interface keeps a candidate that is waited for in full, unless the peer disowned them. */
static void mark_guesses(struct candidate *list, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < count && is_guess(&list[i]); j++) {
            if (list[j].index == list[i].index && !is_guess(&list[j]) && !list[j].unlikely)
                list[i].unlikely = true;
        }
    }
}

static bool make(const struct msg_link *link, const struct reachability_endpoint *endpoint,
                 struct candidate *out)
{
    *out = (struct candidate){.index = (unsigned)link->index,
                              .link = wire_parse(link->kind),
                              .endpoint = *endpoint,
                              .unlikely = endpoint->earlier};
    /* A guess at a link that is down is left to discovery, which tries everything. */
    if (out->unlikely && is_guess(out))
        return false;
    text_copy(out->interface, sizeof out->interface, link->interface);
    out->protection = protect(link, &out->endpoint);
    return true;
}

/* The surest come first, so that on a host with hundreds of links the limit costs only guesses. */
size_t candidates_find(const struct msg_view *view, uint16_t own_port,
                       const struct reachability_endpoints *endpoints,
                       struct candidate out[LIMIT_CANDIDATES])
{
    size_t count = 0;
    for (enum reachability_evidence evidence = REACHABILITY_SUBNET; evidence <= REACHABILITY_GUESS;
         evidence++) {
        for (size_t i = 0; i < view->links.count; i++) {
            const struct msg_link *link = &view->links.items[i];
            struct candidate candidate;
            for (size_t j = 0; j < endpoints->count; j++) {
                if (make(link, &endpoints->items[j], &candidate) &&
                    evidence_of(&candidate) == evidence &&
                    reachability_possible(view, own_port, link, &candidate.endpoint))
                    count = insert(out, count, &candidate);
            }
        }
    }
    mark_guesses(out, count);
    return count;
}
