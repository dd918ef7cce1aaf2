/* What a terminal can show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* True if `fd` is a terminal on which this process may redraw a line. */
bool terminal_can_redraw(int fd);
size_t terminal_columns(int fd);
/* The columns that printable UTF-8 takes. */
size_t terminal_text_width(const char *text);
