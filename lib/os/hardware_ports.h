/* The titles that macOS gives its network ports, from `networksetup -listallhardwareports`. Nothing
 * here needs a Mac, so every system builds and tests it. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"

#define HARDWARE_PORTS_PROGRAM "/usr/sbin/networksetup"
#define HARDWARE_PORTS_BYTES_MAX (256 << 10)
#define HARDWARE_PORTS_TITLE_MAX 127
#define HARDWARE_PORTS_RETRY_MS 60000

struct hardware_port {
    const char *device, *title;
};

/* The first LIMIT_LINKS. */
struct hardware_ports {
    struct hardware_port *items;
    size_t count;
};

/* Skips what it does not understand, and a record whose device or title is too long. */
struct hardware_ports hardware_ports_parse(const void *text, size_t size, struct arena *arena);
/* "" if the device is not listed. */
const char *hardware_ports_title(const struct hardware_ports *ports, const char *device);

/* Appends what the program prints. It is killed when the time is up or it prints too much. */
bool hardware_ports_run(const char *program, int timeout_ms, struct buffer *out,
                        struct error *error);

/* Start with only the first two set. */
struct hardware_ports_cache {
    const char *program;
    int timeout_ms;
    struct buffer text;
    uint64_t hardware;
    bool known;
    int64_t retry_at;
};

/* Runs the program only if `hardware`, a digest of the ports that exist, has changed. After a
 * failure the old titles stand, and it does not run for HARDWARE_PORTS_RETRY_MS. */
struct hardware_ports hardware_ports_get(struct hardware_ports_cache *cache, uint64_t hardware,
                                         int64_t now_ms, struct arena *arena);
