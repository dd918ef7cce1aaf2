#include "services/gateway/known_addrs.h"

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

static void follow(struct known_addrs *known, const struct msg_view *view)
{
    size_t most = 1;
    for (size_t i = 0; i < view->peers.count; i++)
        most += view->peers.items[i].endpoints.count;
    known->advertised = memory_resize(known->advertised, most, sizeof(struct address));
    known->count = 0;
    known->serial = view->serial;
    for (size_t i = 0; i < view->peers.count; i++) {
        const struct msg_peer *peer = &view->peers.items[i];
        for (size_t j = 0; j < peer->endpoints.count; j++)
            known->count +=
                address_parse(peer->endpoints.items[j].address, &known->advertised[known->count]);
    }
    qsort(known->advertised, known->count, sizeof(struct address), compare);
}

static bool was_seen(const struct known_addrs *known, const struct address *address)
{
    for (size_t i = 0; i < KNOWN_ADDRS_REMEMBERED && i < known->next; i++) {
        if (address_equal(&known->seen[i], address))
            return true;
    }
    return false;
}

bool known_addrs_include(struct known_addrs *known, const struct msg_view *view,
                         const struct address *address)
{
    if (!known->advertised || known->serial != view->serial)
        follow(known, view);
    return bsearch(address, known->advertised, known->count, sizeof *address, compare) ||
           was_seen(known, address);
}

void known_addrs_remember(struct known_addrs *known, const struct address *address)
{
    if (!was_seen(known, address))
        known->seen[known->next++ % KNOWN_ADDRS_REMEMBERED] = *address;
}

void known_addrs_free(struct known_addrs *known)
{
    free(known->advertised);
    *known = (struct known_addrs){0};
}
