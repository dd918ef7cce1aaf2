/* What TLS costs on this machine: one stream between two threads over 127.0.0.1, with the TLS
 * settings of real streams and no files. */
#pragma once

#include <stdint.h>

#include "lib/base/error.h"

struct tls_bench_result {
    uint64_t bytes; /* that arrived */
    double seconds;
    double cpu_seconds; /* of both ends */
};

/* `suite` is a TLS 1.3 suite in OpenSSL's notation, or NULL for plain TCP. */
bool tls_bench_measure(const char *suite, int64_t ms, struct tls_bench_result *out,
                       struct error *error);
