/* HOST:PORT, as a config or a card gives it. No I/O. */
#pragma once

#include <stdint.h>

#include "lib/arena.h"
#include "lib/error.h"
#include "proto/limits.h"

/* Takes NAME, IPV4, IPV6 or [IPV6], each but the bare IPV6 with an optional :PORT. `port` is left
 * alone if the text has none. Fails with FAULT_USAGE. */
bool hostport_parse(const char *text, const char **host, uint16_t *port, struct arena *arena,
                    struct error *error);
/* At most LIMIT_ENDPOINT bytes for what hostport_parse gave. */
const char *hostport_format(const char *host, uint16_t port, struct arena *arena);
