/* The manual page fourwire(1), made from the table of commands. */
#pragma once

#include <stdio.h>

void manual_print(FILE *out);
