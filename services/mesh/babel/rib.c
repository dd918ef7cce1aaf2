#include "services/mesh/babel/rib.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

static int compare(const void *a, const void *b)
{
    _Static_assert(sizeof(struct babel_prefix) == 2 * (sizeof(int) + 16 + sizeof(unsigned)),
                   "no padding");
    return memcmp(a, b, sizeof(struct babel_prefix));
}

struct rib_entry *rib_find(const struct babel *babel, const struct babel_prefix *prefix)
{
    struct rib_entry **found = tfind(prefix, &babel->tree, compare);
    return found ? *found : NULL;
}

struct rib_entry *rib_add(struct babel *babel, const struct babel_prefix *prefix, unsigned added_by)
{
    struct rib_entry *entry = memory_zeroed(sizeof *entry);
    entry->prefix = *prefix;
    entry->added_by = added_by;
    entry->tunnel = NO_TUNNEL;
    entry->selected = (struct distance){babel->own_id, 0, BABEL_INFINITY};
    entry->unfeasible_since = entry->beaten_since = NEVER;
    if (!tsearch(entry, &babel->tree, compare))
        abort();
    TAILQ_INSERT_TAIL(&babel->entries, entry, all);
    babel->entry_count++;
    babel->prefixes_added[added_by]++;
    return entry;
}

void rib_remove(struct babel *babel, struct rib_entry *entry)
{
    tdelete(entry, &babel->tree, compare);
    TAILQ_REMOVE(&babel->entries, entry, all);
    babel->entry_count--;
    babel->prefixes_added[entry->added_by]--;
    free(entry->routes);
    free(entry->sources);
    free(entry);
}

void rib_free(struct babel *babel)
{
    for (struct rib_entry *entry = TAILQ_FIRST(&babel->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, all);
        rib_remove(babel, entry);
    }
}

struct source *rib_source(const struct rib_entry *entry, uint64_t router_id)
{
    for (unsigned i = 0; i < entry->source_count; i++) {
        if (entry->sources[i].best.router_id == router_id)
            return &entry->sources[i];
    }
    return NULL;
}

uint16_t rib_metric(const struct babel *babel, const struct route *route)
{
    return earlier(route->heard.metric + babel->by_tunnel[route->tunnel]->cost, BABEL_INFINITY);
}

static bool is_better(const struct distance *a, const struct distance *b)
{
    return a->seqno == b->seqno ? a->metric < b->metric : seqno_is_newer(a->seqno, b->seqno);
}

/* 3.5.1. A source that could not be remembered is not safe to use. */
bool rib_is_feasible(const struct rib_entry *entry, const struct route *route)
{
    const struct source *source = rib_source(entry, route->heard.router_id);
    return source ? is_better(&route->heard, &source->best)
                  : entry->source_count < PREFIX_SOURCES_MAX;
}

void rib_update_source(struct babel *babel, struct rib_entry *entry)
{
    struct source *source = rib_source(entry, entry->selected.router_id);
    if (!source) {
        entry->sources = memory_resize(entry->sources, entry->source_count + 1, sizeof *source);
        source = &entry->sources[entry->source_count++];
        source->best = entry->selected;
    }
    if (is_better(&entry->selected, &source->best))
        source->best = entry->selected;
    source->expires = babel->now + SOURCE_LIFE;
    rib_request_sweep(babel, source->expires);
}

void rib_request_sweep(struct babel *babel, int64_t when)
{
    babel->sweep_at = earlier(babel->sweep_at, when);
}

int64_t rib_sweep_at(const struct babel *babel)
{
    return later(babel->sweep_at, babel->swept + SWEEP_SPACING);
}
