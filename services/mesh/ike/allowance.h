/* A token bucket in one number: the time at which its burst is whole again. Start from 0. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Takes one from an allowance that gains one each `every`, up to `burst`. False if it is empty. */
bool allowance_spend(int64_t *allowance, int64_t now, int64_t every, int64_t burst);
