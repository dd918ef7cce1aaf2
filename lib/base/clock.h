/* Time for deadlines and rates. It only goes forward, whatever is done to the date. */
#pragma once

#include <stdint.h>

int64_t clock_ns(void);
int64_t clock_ms(void);
void clock_sleep_ms(int64_t ms);
