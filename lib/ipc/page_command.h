/* How fourwire-ui gives a command line to `fourwire page-command`: on standard input, where other
 * users cannot see it and the system's limit on arguments does not apply. This header comes first,
 * then the words, each ending in a NUL, then the command's own input. */
#pragma once

#include <stdint.h>

#define PAGE_COMMAND "page-command"
#define PAGE_COMMAND_WORD_BYTES (32 << 20)

struct page_command_header {
    uint64_t word_bytes, input_bytes;
};
