/* Calls nothing of lib/base/address.c, which would bring libraries into a program that is root. */
#include "lib/os/mesh_helper.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNITS 10000
#define MTU_MIN 1280
#define MTU_MAX 1500

static bool is_private(const struct address *address)
{
    const uint8_t *bytes = address->bytes;
    return address->family == AF_INET &&
           (bytes[0] == 10 || (bytes[0] == 172 && bytes[1] >> 4 == 1) ||
            (bytes[0] == 192 && bytes[1] == 168) || (bytes[0] == 198 && bytes[1] >> 1 == 9));
}

static bool allows_addresses(const struct mesh_helper_request *request)
{
    return request->mtu >= MTU_MIN && request->mtu <= MTU_MAX && request->ipv6.family == AF_INET6 &&
           memcmp(request->ipv6.bytes, "\xfd\xf4", 2) == 0 &&
           (!request->ipv4.family || is_private(&request->ipv4));
}

/* A prefix without host bits, that cannot pass for the default route. */
static bool is_routable(const struct subnet *to)
{
    const struct address *address = &to->address;
    if ((address->family != AF_INET && address->family != AF_INET6) ||
        to->prefix > 8 * address_size(address))
        return false;
    bool zero = true;
    for (unsigned bit = 0; bit < 8 * sizeof address->bytes; bit++) {
        bool set = address->bytes[bit / 8] & 0x80 >> bit % 8;
        if (set && bit >= to->prefix)
            return false;
        zero = zero && !set;
    }
    return !zero;
}

static bool is_host(const struct bsd_route_change *change)
{
    return !change->reject && bsd_route_is_full(&change->to);
}

/* The kernel deletes whatever route is in that place. Asked for a host route that is not there, or
 * is there no more, it deletes one of any prefix that starts at that address. */
static bool would_delete_anothers(const struct bsd_route_change *changes, size_t place,
                                  const struct buffer *table)
{
    const struct bsd_route_change *change = &changes[place];
    const struct bsd_route *routes = (const void *)table->data;
    bool host = is_host(change), found = false, anothers_nearby = false;
    for (size_t i = 0; !change->add && i < table->size / sizeof *routes; i++) {
        const struct bsd_route *route = &routes[i];
        if (route->scoped ||
            memcmp(&route->to.address, &change->to.address, sizeof route->to.address) != 0)
            continue;
        bool same = route->host == host && route->to.prefix == change->to.prefix;
        if (same && !bsd_route_is_ours(route))
            return true;
        found = found || same;
        anothers_nearby = anothers_nearby || !bsd_route_is_ours(route);
    }
    for (size_t i = 0; found && i < place; i++)
        found = changes[i].add || !is_host(&changes[i]) ||
                memcmp(&changes[i].to, &change->to, sizeof change->to) != 0;
    return host && !found && anothers_nearby;
}

int mesh_helper_check(const struct mesh_helper_request *request, const struct buffer *table)
{
    if (request->version != MESH_HELPER_VERSION)
        return EPROTONOSUPPORT;
    if (request->action > MESH_HELPER_FORWARDING || request->unit > UNITS ||
        request->change_count > MESH_HELPER_CHANGES ||
        (request->action == MESH_HELPER_ADDRESSES && !allows_addresses(request)))
        return EINVAL;
    for (size_t i = 0; i < request->change_count; i++) {
        if (!is_routable(&request->changes[i].to))
            return EINVAL;
        if (would_delete_anothers(request->changes, i, table))
            return EPERM;
    }
    return 0;
}

uint32_t mesh_helper_unit(const char *name)
{
    char again[LIMIT_INTERFACE + 1];
    unsigned long number = strncmp(name, "utun", 4) == 0 ? strtoul(name + 4, NULL, 10) : UNITS;
    if (number >= UNITS)
        return 0;
    snprintf(again, sizeof again, "utun%lu", number);
    return strcmp(again, name) == 0 ? (uint32_t)number + 1 : 0;
}
