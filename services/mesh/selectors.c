#include "services/mesh/selectors.h"

#include <string.h>

static struct address last_of(const struct subnet *subnet)
{
    struct address last = subnet->address;
    for (unsigned bit = subnet->prefix; bit < 8 * address_size(&last); bit++)
        last.bytes[bit / 8] |= 0x80 >> bit % 8;
    return last;
}

static int compare(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

bool selectors_take_all(const struct tunnel_selectors *selectors, int family)
{
    struct subnet all = {.address.family = family};
    struct address last = last_of(&all);
    for (size_t i = 0; i < selectors->count; i++) {
        const struct tunnel_selector *each = &selectors->items[i];
        if (address_equal(&each->first, &all.address) && address_equal(&each->last, &last) &&
            !each->protocol && !each->first_port && each->last_port == UINT16_MAX)
            return true;
    }
    return false;
}

static void split_into_subnets(const struct tunnel_selector *selector,
                               struct subnet subnet, // NOLINT(misc-no-recursion)
                               void (*visit)(void *context, const struct subnet *subnet),
                               void *context)
{
    struct address last = last_of(&subnet);
    if (compare(&last, &selector->first) < 0 || compare(&subnet.address, &selector->last) > 0)
        return;
    if (compare(&subnet.address, &selector->first) >= 0 && compare(&last, &selector->last) <= 0) {
        visit(context, &subnet);
        return;
    }
    unsigned bit = subnet.prefix++;
    split_into_subnets(selector, subnet, visit, context);
    subnet.address.bytes[bit / 8] |= 0x80 >> bit % 8;
    split_into_subnets(selector, subnet, visit, context);
}

void selectors_each_subnet(const struct tunnel_selector *selector,
                           void (*visit)(void *context, const struct subnet *subnet), void *context)
{
    split_into_subnets(selector, (struct subnet){.address.family = selector->first.family}, visit,
                       context);
}
