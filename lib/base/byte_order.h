#pragma once

#include <stdint.h>

/* Converts between this machine's byte order and big-endian, in either direction. */
static inline uint64_t byte_order_big64(uint64_t number)
{
    return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? number : __builtin_bswap64(number);
}
