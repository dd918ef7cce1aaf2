/* Prefixes stand in one array, sorted by first address and then by length, and each knows the next
 * shorter one around it. The longest match is the last prefix that starts at or before the address,
 * or one of those around that. Building is one sort. Each destination has a run of sources that is
 * searched in the same way, so no set of routes makes a lookup linear. */
#include "services/mesh/forward/lpm.h"

#include <stdlib.h>

#include "lib/base/memory.h"

#define NONE UINT32_MAX

struct lpm_node {
    struct bits_prefix prefix;
    uint32_t around; /* an index in the same run, or NONE */
    uint32_t length;
    uint32_t value; /* a destination's first source, or a source's port */
    uint32_t source_count;
};

struct row {
    struct bits_prefix to, from;
    const struct forward_route *route;
};

static int compare_prefixes(const struct bits_prefix *a, const struct bits_prefix *b)
{
    if (!bits_equal(a->first, b->first))
        return bits_less(a->first, b->first) ? -1 : 1;
    return bits_less(b->mask, a->mask) - bits_less(a->mask, b->mask);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int order = compare_prefixes(&a->to, &b->to);
    if (!order)
        order = compare_prefixes(&a->from, &b->from);
    return order ? order : (a->route > b->route) - (a->route < b->route);
}

/* The longest of run[at] and those around it that holds the address. */
static uint32_t widen(const struct lpm_node *run, uint32_t at, struct bits address)
{
    while (at != NONE && !bits_within(address, &run[at].prefix))
        at = run[at].around;
    return at;
}

static uint32_t longest(const struct lpm_node *run, uint32_t count, struct bits address)
{
    uint32_t low = 0, high = count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (bits_less(address, run[middle].prefix.first))
            high = middle;
        else
            low = middle + 1;
    }
    return low ? widen(run, low - 1, address) : NONE;
}

/* False if the run ends with this prefix already. */
static bool append(struct lpm_node *run, uint32_t *count, struct lpm_node node)
{
    if (*count && !compare_prefixes(&run[*count - 1].prefix, &node.prefix))
        return false;
    node.around = *count ? widen(run, *count - 1, node.prefix.first) : NONE;
    run[(*count)++] = node;
    return true;
}

void lpm_build(struct lpm *lpm, int family, const struct forward_route *routes, size_t count)
{
    struct row *rows = memory_resize(NULL, count + 1, sizeof *rows);
    size_t used = 0;
    for (const struct forward_route *route = routes; count--; route++) {
        if (route->to.address.family == family)
            rows[used++] = (struct row){bits_prefix(&route->to), bits_prefix(&route->from), route};
    }
    qsort(rows, used, sizeof *rows, compare_rows);

    *lpm = (struct lpm){.destinations = memory_resize(NULL, used + 1, sizeof(struct lpm_node)),
                        .sources = memory_resize(NULL, used + 1, sizeof(struct lpm_node))};
    uint32_t sources = 0;
    for (const struct row *row = rows; row < rows + used; row++) {
        const struct forward_route *route = row->route;
        append(lpm->destinations, &lpm->destination_count,
               (struct lpm_node){.prefix = row->to, .length = route->to.prefix, .value = sources});
        struct lpm_node *to = &lpm->destinations[lpm->destination_count - 1];
        struct lpm_node from = {
            .prefix = row->from, .length = route->from.prefix, .value = route->port};
        sources += append(lpm->sources + to->value, &to->source_count, from);
    }
    free(rows);
}

void lpm_free(struct lpm *lpm)
{
    free(lpm->destinations);
    free(lpm->sources);
}

struct lpm_match lpm_find(const struct lpm *lpm, struct bits to, struct bits from,
                          unsigned shortest)
{
    uint32_t at = longest(lpm->destinations, lpm->destination_count, to);
    while (at != NONE && lpm->destinations[at].length >= shortest) {
        const struct lpm_node *destination = &lpm->destinations[at];
        const struct lpm_node *run = lpm->sources + destination->value;
        uint32_t source = longest(run, destination->source_count, from);
        if (source != NONE)
            return (struct lpm_match){true, run[source].value, destination->length,
                                      run[source].length};
        at = destination->around;
    }
    return (struct lpm_match){.port = FORWARD_DROP};
}
