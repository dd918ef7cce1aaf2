/* AppleDouble (RFC 1740) as macOS writes it in a `._` file: Finder info, with the other extended
 * attributes behind it, and then the resource fork. No I/O. */
#pragma once

#include <stdbool.h>

#include "lib/base/buffer.h"

/* The table of attributes, with their names, must end within this many bytes of the start. */
#define APPLE_DOUBLE_TABLE_MAX 65536

/* Both append to `out`; a list is as in lib/base/xattrs.h. */

/* False if the list is damaged, or has a name or a table that is too long for the format. */
bool apple_double_encode(struct blob list, struct buffer *out);
/* False, with nothing added, unless all that the file holds can be put in a list. */
bool apple_double_decode(struct blob file, struct buffer *out);
