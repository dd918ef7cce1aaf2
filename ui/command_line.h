/* From the page's request to the words of a `fourwire` command. No I/O.
 *
 *   {"command": "send", "options": {"detach": true, "exclude": ["*.tmp"]}, "arguments": ["/a",
 * "nas:"]}
 *
 * Strings are escaped as text_escape says. Only the commands and options that the page has a use
 * for pass, so none that runs a program, and an argument is never taken for an option. */
#pragma once

#include <jansson.h>

#include "lib/base/buffer.h"
#include "lib/base/error.h"

/* Appends the words to `out`, each with a NUL, the first being the program's name. */
bool command_line_build(const json_t *request, struct buffer *out, struct error *error);
