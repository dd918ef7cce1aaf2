/* Facts about this machine and its current boot. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/base/error.h"

#define MACHINE_BOOT_ID_LENGTH 36

bool machine_has_aes(void);
/* Time since the boot, sleep included, whatever is done to the date. */
int64_t machine_uptime_ms(void);
/* Text that differs for each boot. */
bool machine_boot_id(char out[MACHINE_BOOT_ID_LENGTH + 1], struct error *error);

/* How busy the processors are. Counters in nanoseconds; only the difference between two readings
 * means anything. */
struct machine_load {
    uint64_t machine_busy, machine_all; /* summed over the processors */
    uint64_t process, thread;
};

struct machine_load machine_load(void);
