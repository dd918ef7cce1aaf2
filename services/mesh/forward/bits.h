/* An address as two numbers, so that comparing and masking take a few instructions. An IPv4 address
 * is the top 32 bits; the family is kept beside it. */
#pragma once

#include "lib/base/address.h"
#include "services/mesh/forward/big_endian.h"

struct bits {
    uint64_t high, low;
};

struct bits_prefix {
    struct bits first, mask;
};

static inline struct bits bits_read(const uint8_t *at, bool ipv6)
{
    return ipv6 ? (struct bits){be_get64(at), be_get64(at + 8)}
                : (struct bits){(uint64_t)be_get32(at) << 32, 0};
}

static inline struct bits bits_of(const struct address *address)
{
    return bits_read(address->bytes, address->family == AF_INET6);
}

static inline struct address bits_address(struct bits bits, bool ipv6)
{
    struct address address = {.family = ipv6 ? AF_INET6 : AF_INET};
    be_put64(address.bytes, bits.high);
    be_put64(address.bytes + 8, bits.low);
    return address;
}

static inline bool bits_equal(struct bits a, struct bits b)
{
    return a.high == b.high && a.low == b.low;
}

static inline bool bits_less(struct bits a, struct bits b)
{
    return a.high != b.high ? a.high < b.high : a.low < b.low;
}

static inline struct bits_prefix bits_prefix(const struct subnet *subnet)
{
    unsigned length = subnet->prefix;
    struct bits all = bits_of(&subnet->address);
    struct bits mask = {length >= 64 ? UINT64_MAX : ~(UINT64_MAX >> length),
                        length >= 128 ? UINT64_MAX
                        : length > 64 ? ~(UINT64_MAX >> (length - 64))
                                      : 0};
    return (struct bits_prefix){{all.high & mask.high, all.low & mask.low}, mask};
}

static inline bool bits_within(struct bits bits, const struct bits_prefix *prefix)
{
    return (bits.high & prefix->mask.high) == prefix->first.high &&
           (bits.low & prefix->mask.low) == prefix->first.low;
}
