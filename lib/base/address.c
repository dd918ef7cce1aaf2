#include "lib/base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/text.h"

static struct address from_ipv6(const struct in6_addr *ipv6)
{
    bool mapped = IN6_IS_ADDR_V4MAPPED(ipv6);
    struct address address = {.family = mapped ? AF_INET : AF_INET6};
    memcpy(address.bytes, ipv6->s6_addr + (mapped ? 12 : 0), mapped ? 4 : 16);
    return address;
}

bool address_parse(const char *text, struct address *out)
{
    struct in6_addr ipv6;
    *out = (struct address){.family = AF_INET};
    if (inet_pton(AF_INET6, text, &ipv6) != 1)
        return inet_pton(AF_INET, text, out->bytes) == 1;
    *out = from_ipv6(&ipv6);
    return true;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out = {""};
    inet_ntop(address->family, address->bytes, out.text, sizeof out.text);
    return out;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

bool address_from_socket(const struct sockaddr *socket, struct address *out, uint16_t *port)
{
    const struct sockaddr_in *ipv4 = (const void *)socket;
    const struct sockaddr_in6 *ipv6 = (const void *)socket;
    *out = (struct address){.family = AF_INET};
    if (socket->sa_family == AF_INET)
        memcpy(out->bytes, &ipv4->sin_addr, 4);
    else if (socket->sa_family == AF_INET6)
        *out = from_ipv6(&ipv6->sin6_addr);
    else
        return false;
    if (port)
        *port = ntohs(socket->sa_family == AF_INET ? ipv4->sin_port : ipv6->sin6_port);
    return true;
}

/* Darwin's addresses carry their length, and it checks that when they are inside an option. */
static socklen_t store(struct sockaddr_storage *out, const void *address, socklen_t size)
{
    memset(out, 0, sizeof *out);
    memcpy(out, address, size);
#ifdef __APPLE__
    out->ss_len = (uint8_t)size;
#endif
    return size;
}

socklen_t address_to_socket(const struct address *address, uint16_t port, unsigned index,
                            struct sockaddr_storage *out)
{
    if (address->family == AF_INET) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&ipv4.sin_addr, address->bytes, 4);
        return store(out, &ipv4, sizeof ipv4);
    }
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6,
                                .sin6_port = htons(port),
                                .sin6_scope_id = address_is_link_local(address) ? index : 0};
    memcpy(&ipv6.sin6_addr, address->bytes, 16);
    return store(out, &ipv6, sizeof ipv6);
}

bool address_parse_subnet(const char *text, struct subnet *out)
{
    char host[LIMIT_ADDRESS + 1];
    if (!text_copy(host, sizeof host, text))
        return false;
    char *slash = strchr(host, '/');
    if (slash)
        *slash = '\0';
    if (!address_parse(host, &out->address))
        return false;
    uint64_t prefix = out->address.family == AF_INET ? 32 : 128;
    if (slash && !text_number(slash + 1, 0, prefix, &prefix))
        return false;
    out->prefix = (unsigned)prefix;
    return true;
}

struct address_text address_format_subnet(const struct subnet *subnet)
{
    struct address_text out = address_format(&subnet->address);
    size_t length = strlen(out.text);
    snprintf(out.text + length, sizeof out.text - length, "/%u", subnet->prefix);
    return out;
}

bool address_in_subnet(const struct address *address, const struct subnet *subnet)
{
    const uint8_t *a = address->bytes, *b = subnet->address.bytes;
    unsigned whole = subnet->prefix / 8, rest = subnet->prefix % 8;
    return address->family == subnet->address.family && memcmp(a, b, whole) == 0 &&
           (!rest || (a[whole] ^ b[whole]) >> (8 - rest) == 0);
}

bool address_subnet_within(const struct subnet *inner, const struct subnet *outer)
{
    return inner->prefix >= outer->prefix && address_in_subnet(&inner->address, outer);
}

bool address_subnet_equal(const struct subnet *a, const struct subnet *b)
{
    return a->prefix == b->prefix && address_in_subnet(&a->address, b);
}

struct subnet address_as_subnet(const struct address *address)
{
    return (struct subnet){*address, 8 * (unsigned)address_size(address)};
}

#define IPV4(prefix, ...) (&(const struct subnet){{AF_INET, {__VA_ARGS__}}, prefix})
#define IPV6(prefix, ...) (&(const struct subnet){{AF_INET6, {__VA_ARGS__}}, prefix})

bool address_is_link_local(const struct address *address)
{
    return address_in_subnet(address, IPV4(16, 169, 254)) ||
           address_in_subnet(address, IPV6(10, 0xfe, 0x80));
}

bool address_is_loopback(const struct address *address)
{
    return address_in_subnet(address, IPV4(8, 127)) ||
           address_in_subnet(address, IPV6(128, [15] = 1));
}

bool address_is_tailnet(const struct address *address)
{
    return address_in_subnet(address, IPV4(10, 100, 64)) ||
           address_in_subnet(address, IPV6(48, 0xfd, 0x7a, 0x11, 0x5c, 0xa1, 0xe0));
}

bool address_is_private(const struct address *address)
{
    return address_in_subnet(address, IPV4(8, 10)) ||
           address_in_subnet(address, IPV4(12, 172, 16)) ||
           address_in_subnet(address, IPV4(16, 192, 168)) ||
           address_in_subnet(address, IPV6(7, 0xfc)) || address_is_tailnet(address) ||
           address_is_link_local(address) || address_is_loopback(address);
}
