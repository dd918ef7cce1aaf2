/* The pseudorandom functions (RFC 4868) and prf+ (RFC 7296 2.13). `prf` is PRF_SHA256 or
 * PRF_SHA384. An input comes in parts, which are joined. */
#pragma once

#include "lib/base/cursor.h"

#define PRF_SIZE_MAX 48

/* Of its output, and of the keys that are made for it. */
size_t prf_size(uint16_t prf);
void prf_once(uint16_t prf, struct cursor key, const struct cursor *parts, size_t count,
              uint8_t *out);
void prf_plus(uint16_t prf, struct cursor key, const struct cursor *parts, size_t count,
              uint8_t *out, size_t size);
