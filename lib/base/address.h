/* IP addresses and subnets as plain values. No I/O. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

#include "lib/base/limits.h"

/* Unused bytes are zero. An IPv4-mapped IPv6 address is held as IPv4. */
struct address {
    int family; /* AF_INET or AF_INET6 */
    uint8_t bytes[16];
};

struct subnet {
    struct address address; /* host bits are kept */
    unsigned prefix;
};

struct address_text {
    char text[LIMIT_ADDRESS + 1];
};

/* How many of its bytes are used: 4 or 16. */
static inline size_t address_size(const struct address *address)
{
    return address->family == AF_INET ? 4 : 16;
}

bool address_parse(const char *text, struct address *out);
struct address_text address_format(const struct address *address);
bool address_equal(const struct address *a, const struct address *b);
/* `port` may be NULL. False for another family. */
bool address_from_socket(const struct sockaddr *socket, struct address *out, uint16_t *port);
/* `index` becomes the scope of a link-local IPv6 address. */
socklen_t address_to_socket(const struct address *address, uint16_t port, unsigned index,
                            struct sockaddr_storage *out);

/* ADDRESS/PREFIX; a bare address is one host. */
bool address_parse_subnet(const char *text, struct subnet *out);
struct address_text address_format_subnet(const struct subnet *subnet);
bool address_in_subnet(const struct address *address, const struct subnet *subnet);
bool address_subnet_within(const struct subnet *inner, const struct subnet *outer);
/* Host bits do not count. */
bool address_subnet_equal(const struct subnet *a, const struct subnet *b);
/* The subnet of that address alone. */
struct subnet address_as_subnet(const struct address *address);

bool address_is_link_local(const struct address *address);
bool address_is_loopback(const struct address *address);
/* 100.64.0.0/10 or fd7a:115c:a1e0::/48. */
bool address_is_tailnet(const struct address *address);
/* RFC 1918, 100.64.0.0/10, link-local, ULA or loopback. */
bool address_is_private(const struct address *address);
