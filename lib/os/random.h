/* Random values that are fit for keys. */
#pragma once

#include <stddef.h>

void random_bytes(void *out, size_t size);
/* Fills `out` with hex digits and a NUL. */
void random_hex(char *out, size_t size);
