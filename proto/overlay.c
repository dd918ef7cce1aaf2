#include "proto/overlay.h"

#include <openssl/sha.h>
#include <string.h>

#include "lib/memory.h"

#define SPACE_BYTES 2
#define PREFIX_BYTES (OVERLAY_PREFIX_BITS / 8)

struct subnet overlay_prefix(const uint8_t key[OVERLAY_KEY_SIZE])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(key, OVERLAY_KEY_SIZE, digest);
    struct subnet prefix = {OVERLAY_SPACE.address, OVERLAY_PREFIX_BITS};
    memcpy(prefix.address.bytes + SPACE_BYTES, digest, PREFIX_BYTES - SPACE_BYTES);
    return prefix;
}

struct address overlay_address(const struct address *node, enum overlay_role role)
{
    struct address address = {AF_INET6, {[14] = (uint8_t)(role >> 8), [15] = (uint8_t)role}};
    memcpy(address.bytes, node->bytes, PREFIX_BYTES);
    return address;
}

bool overlay_contains(const struct address *address)
{
    return address_in_subnet(address, &OVERLAY_SPACE);
}

bool overlay_allows_ipv4(const struct address *address)
{
    static const struct subnet ranges[] = {{{AF_INET, {10}}, 8},
                                           {{AF_INET, {172, 16}}, 12},
                                           {{AF_INET, {192, 168}}, 16},
                                           {{AF_INET, {198, 18}}, 15}};
    for (size_t i = 0; i < COUNT_OF(ranges); i++) {
        if (address_in_subnet(address, &ranges[i]))
            return true;
    }
    return false;
}
