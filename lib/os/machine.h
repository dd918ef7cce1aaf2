/* Facts about this machine and its current boot. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "lib/error.h"

#define MACHINE_BOOT_ID_LENGTH 36

bool machine_has_aes(void);
/* Time since the boot, sleep included, whatever is done to the date. */
int64_t machine_uptime_ms(void);
/* Text that differs for each boot. */
bool machine_boot_id(char out[MACHINE_BOOT_ID_LENGTH + 1], struct error *error);
