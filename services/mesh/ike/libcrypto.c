#include "services/mesh/ike/libcrypto.h"

#include <stdlib.h>

#include "lib/base/log.h"

void libcrypto_require(bool done)
{
    if (done)
        return;
    log_error("OpenSSL is out of memory, or lacks an algorithm that the mesh needs");
    exit(EXIT_FAILURE);
}
