/* Big-endian fields, at places that a cursor has shown to be there. */
#pragma once

#include <stdint.h>

static inline uint16_t be_get16(const uint8_t *at)
{
    return (uint16_t)(at[0] << 8 | at[1]);
}

static inline uint32_t be_get32(const uint8_t *at)
{
    return (uint32_t)be_get16(at) << 16 | be_get16(at + 2);
}

static inline uint64_t be_get64(const uint8_t *at)
{
    return (uint64_t)be_get32(at) << 32 | be_get32(at + 4);
}

static inline void be_put16(uint8_t *at, uint32_t value)
{
    at[0] = (uint8_t)(value >> 8);
    at[1] = (uint8_t)value;
}

static inline void be_put32(uint8_t *at, uint32_t value)
{
    be_put16(at, value >> 16);
    be_put16(at + 2, value);
}

static inline void be_put64(uint8_t *at, uint64_t value)
{
    be_put32(at, (uint32_t)(value >> 32));
    be_put32(at + 4, (uint32_t)value);
}
