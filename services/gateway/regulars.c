#include "services/gateway/regulars.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"

static int compare(const void *a, const void *b)
{
    const struct address *first = a, *second = b;
    return first->family != second->family
               ? first->family - second->family
               : memcmp(first->bytes, second->bytes, sizeof first->bytes);
}

static void follow(struct regulars *regulars, const struct msg_view *view)
{
    size_t most = 1;
    for (size_t i = 0; i < view->peers.count; i++)
        most += view->peers.items[i].endpoints.count;
    regulars->advertised = memory_resize(regulars->advertised, most, sizeof(struct address));
    regulars->count = 0;
    regulars->serial = view->serial;
    for (size_t i = 0; i < view->peers.count; i++) {
        const struct msg_peer *peer = &view->peers.items[i];
        for (size_t j = 0; j < peer->endpoints.count; j++)
            regulars->count += address_parse(peer->endpoints.items[j].address,
                                             &regulars->advertised[regulars->count]);
    }
    qsort(regulars->advertised, regulars->count, sizeof(struct address), compare);
}

static bool was_seen(const struct regulars *regulars, const struct address *address)
{
    for (size_t i = 0; i < REGULARS_REMEMBERED && i < regulars->next; i++) {
        if (address_equal(&regulars->seen[i], address))
            return true;
    }
    return false;
}

bool regulars_include(struct regulars *regulars, const struct msg_view *view,
                      const struct address *address)
{
    if (!regulars->advertised || regulars->serial != view->serial)
        follow(regulars, view);
    return bsearch(address, regulars->advertised, regulars->count, sizeof *address, compare) ||
           was_seen(regulars, address);
}

void regulars_remember(struct regulars *regulars, const struct address *address)
{
    if (!was_seen(regulars, address))
        regulars->seen[regulars->next++ % REGULARS_REMEMBERED] = *address;
}

void regulars_free(struct regulars *regulars)
{
    free(regulars->advertised);
    *regulars = (struct regulars){0};
}
