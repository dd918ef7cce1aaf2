#include "proto/overlay.h"

#include <openssl/sha.h>
#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"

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

#define HOST_MAX 254 /* RFC 1035 2.3.4, with the final dot */
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-_."

/* Digits and dots alone are a mistyped address (RFC 1123 2.1). */
static bool is_name(const char *host)
{
    size_t length = strlen(host);
    return length <= HOST_MAX && strspn(host, NAME_CHARACTERS) == length &&
           strspn(host, DIGITS ".") < length && !strchr("-.", *host) && !strstr(host, "..");
}

/* Cuts `text` in two. NULL if its brackets do not match. */
static char *split(char *text, const char **port)
{
    char *colon = strchr(text, ':'), *close = strchr(text, ']');
    if (*text == '[') {
        if (!close || (close[1] && close[1] != ':'))
            return NULL;
        colon = close[1] ? close + 1 : NULL;
        *close = '\0';
        text++;
    } else if (colon != strrchr(text, ':')) {
        colon = NULL;
    }
    *port = colon ? colon + 1 : NULL;
    if (colon)
        *colon = '\0';
    return text;
}

bool hostport_parse(const char *text, const char **host, uint16_t *port, struct arena *arena,
                    struct error *error)
{
    const char *digits = NULL, *name = split(arena_text(arena, text), &digits);
    struct address address;
    uint64_t number = *port;
    bool literal = name && address_parse(name, &address);
    if (!name || !(literal || is_name(name)) ||
        (digits && !text_number(digits, 1, UINT16_MAX, &number)))
        return error_set(error, FAULT_USAGE,
                         "expected HOST:PORT, like home.example.net:13000 or [2001:db8::1]:13000, "
                         "not '%.300s'",
                         text);
    if (literal && overlay_contains(&address))
        return error_set(error, FAULT_USAGE, "%s is inside the mesh; give an address outside it",
                         name);
    *host = name;
    *port = (uint16_t)number;
    return true;
}

const char *hostport_format(const char *host, uint16_t port, struct arena *arena)
{
    bool ipv6 = strchr(host, ':');
    return arena_format(arena, "%s%s%s:%u", ipv6 ? "[" : "", host, ipv6 ? "]" : "", port);
}
