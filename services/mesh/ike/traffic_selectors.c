#include "services/mesh/ike/traffic_selectors.h"

#include <string.h>

static struct tunnel_selector whole_family(int family)
{
    struct tunnel_selector all = {
        .first.family = family, .last.family = family, .last_port = 65535};
    memset(all.last.bytes, 0xff, address_size(&all.last));
    return all;
}

struct tunnel_selectors traffic_selectors_all(void)
{
    return (struct tunnel_selectors){{whole_family(AF_INET), whole_family(AF_INET6)}, 2};
}

static bool in_order(const struct address *low, const struct address *high)
{
    return memcmp(low->bytes, high->bytes, sizeof low->bytes) <= 0;
}

static bool inside(const struct tunnel_selector *part, const struct tunnel_selector *whole)
{
    return part->first.family == whole->first.family && in_order(&whole->first, &part->first) &&
           in_order(&part->last, &whole->last) &&
           (!whole->protocol || whole->protocol == part->protocol) &&
           whole->first_port <= part->first_port && part->last_port <= whole->last_port;
}

static bool inside_any(const struct tunnel_selector *part, const struct tunnel_selectors *whole)
{
    for (size_t i = 0; i < whole->count; i++)
        if (inside(part, &whole->items[i]))
            return true;
    return false;
}

bool traffic_selectors_within(const struct tunnel_selectors *part,
                              const struct tunnel_selectors *whole)
{
    for (size_t i = 0; i < part->count; i++)
        if (!inside_any(&part->items[i], whole))
            return false;
    return true;
}

static void include(struct tunnel_selectors *list, const struct tunnel_selector *added)
{
    if (!in_order(&added->first, &added->last) || added->first_port > added->last_port ||
        inside_any(added, list))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (!inside(&list->items[i], added))
            list->items[kept++] = list->items[i];
    if (kept < TUNNEL_SELECTORS_MAX)
        list->items[kept++] = *added;
    list->count = kept;
}

static bool read_one(struct cursor *from, struct tunnel_selectors *out)
{
    uint8_t type = cursor_number(from, 1);
    struct tunnel_selector selector = {.protocol = cursor_number(from, 1)};
    size_t size = cursor_number(from, 2);
    if (size < 4)
        return false;
    struct cursor body = cursor_over(cursor_take(from, size - 4), size - 4);
    if (from->failed || (type != SELECTOR_IPV4 && type != SELECTOR_IPV6))
        return !from->failed;
    selector.first.family = selector.last.family = type == SELECTOR_IPV4 ? AF_INET : AF_INET6;
    selector.first_port = cursor_number(&body, 2);
    selector.last_port = cursor_number(&body, 2);
    cursor_copy(&body, selector.first.bytes, address_size(&selector.first));
    cursor_copy(&body, selector.last.bytes, address_size(&selector.first));
    include(out, &selector);
    return !body.failed && !body.left;
}

bool traffic_selectors_read(struct cursor body, struct tunnel_selectors *out)
{
    *out = (struct tunnel_selectors){0};
    for (size_t count = cursor_number(&body, 4) >> 24; count; count--)
        if (!read_one(&body, out))
            return false;
    return !body.left && out->count;
}

void traffic_selectors_write(struct payload_writer *writer, uint8_t type,
                             const struct tunnel_selectors *selectors)
{
    payloads_add(writer, type);
    payloads_add_number(writer, selectors->count << 24, 4);
    for (size_t i = 0; i < selectors->count; i++) {
        const struct tunnel_selector *selector = &selectors->items[i];
        size_t size = address_size(&selector->first);
        payloads_add_number(writer, size == 4 ? SELECTOR_IPV4 : SELECTOR_IPV6, 1);
        payloads_add_number(writer, selector->protocol, 1);
        payloads_add_number(writer, 8 + 2 * size, 2);
        payloads_add_number(writer, selector->first_port, 2);
        payloads_add_number(writer, selector->last_port, 2);
        payloads_add_bytes(writer, selector->first.bytes, size);
        payloads_add_bytes(writer, selector->last.bytes, size);
    }
}
