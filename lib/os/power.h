/* Keeps an idle machine from going to sleep. Closing its lid, or asking for sleep, still works. */
#pragma once

#include "lib/base/error.h"

/* Holds until power_allow_sleep is given the result, or this process ends. May block. -1 on
 * failure, with CAUSE_NOT_FOUND if nothing here manages sleep. */
int power_keep_awake(struct error *error);
void power_allow_sleep(int hold);
