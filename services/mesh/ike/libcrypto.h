/* What every call into OpenSSL shares. */
#pragma once

#include <stdbool.h>

/* Ends the process if OpenSSL failed at something that no input can make it fail. */
void libcrypto_require(bool done);
