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

/* The kernel deletes whatever route is in that place. */
static bool would_delete_anothers(const struct bsd_route_change *change, const struct buffer *table)
{
    const struct bsd_route *routes = (const void *)table->data;
    bool host = !change->reject && bsd_route_is_full(&change->to);
    for (size_t i = 0; !change->add && i < table->size / sizeof *routes; i++) {
        if (!bsd_route_is_ours(&routes[i]) && !routes[i].scoped && routes[i].host == host &&
            memcmp(&routes[i].to, &change->to, sizeof change->to) == 0)
            return true;
    }
    return false;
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
        if (would_delete_anothers(&request->changes[i], table))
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
