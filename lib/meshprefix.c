#include "lib/meshprefix.h"

#include <strings.h>

bool meshprefix_parse(const char *text, struct subnet *out, struct error *error)
{
    if (!address_parse_subnet(text, out))
        return error_set(error, FAULT_USAGE,
                         "expected a prefix like 192.0.2.0/24 or 2001:db8::/48, not '%s'", text);
    struct address network = out->address;
    for (unsigned bit = out->prefix; bit < 8 * sizeof network.bytes; bit++)
        network.bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
    return address_equal(&network, &out->address) ||
           error_set(error, FAULT_USAGE,
                     "'%s' has host bits; write %s/%u for the subnet, or %s for the one host", text,
                     address_format(&network).text, out->prefix,
                     address_format(&out->address).text);
}

bool meshprefix_match_families(struct subnet *to, struct subnet *from, struct error *error)
{
    if (to->address.family == from->address.family)
        return true;
    if (to->address.family && !from->prefix)
        *from = (struct subnet){.address.family = to->address.family};
    else if (!to->prefix)
        *to = (struct subnet){.address.family = from->address.family};
    return to->address.family == from->address.family ||
           error_set(error, FAULT_USAGE, "%s and %s are not both IPv4 or both IPv6",
                     address_format_subnet(from).text, address_format_subnet(to).text);
}

static bool add(struct meshconfig_prefixes *list, struct subnet to, struct subnet from,
                struct error *error)
{
    if (!meshprefix_match_families(&to, &from, error))
        return false;
    for (size_t i = 0; i < list->count; i++) {
        if (address_subnet_equal(&list->items[i].to, &to) &&
            address_subnet_equal(&list->items[i].from, &from))
            return true;
    }
    if (list->count == LIMIT_ANNOUNCED)
        return error_set(error, FAULT_USAGE, "over the limit of %d prefixes", LIMIT_ANNOUNCED);
    list->items[list->count++] = (struct meshconfig_prefix){to, from};
    return true;
}

static bool add_destination(struct meshconfig_prefixes *list, const char *word, struct subnet from,
                            struct error *error)
{
    struct subnet to;
    if (strcasecmp(word, "default") == 0)
        return add(list, (struct subnet){.address.family = AF_INET}, from, error) &&
               add(list, (struct subnet){.address.family = AF_INET6}, from, error);
    if (!meshprefix_parse(word, &to, error))
        return false;
    if (address_is_loopback(&to.address) || address_is_link_local(&to.address))
        return error_set(error, FAULT_USAGE, "%s never leaves its own link", word);
    return add(list, to, from, error);
}

bool meshprefix_parse_list(struct strings words, struct meshconfig_prefixes *out,
                           struct arena *arena, struct error *error)
{
    *out =
        (struct meshconfig_prefixes){arena_alloc(arena, 2 * words.count * sizeof *out->items), 0};
    for (size_t i = 0; i < words.count; i++) {
        const char *to = words.items[i];
        struct subnet from = {0};
        if (i + 1 < words.count && strcasecmp(words.items[i + 1], "from") == 0) {
            i += 2;
            if (!meshprefix_parse(i < words.count ? words.items[i] : "", &from, error))
                return false;
        }
        if (!add_destination(out, to, from, error))
            return false;
    }
    return true;
}
