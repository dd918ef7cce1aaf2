/* A list with one item on each line, as editors save it: in UTF-8 or UTF-16, with or without a byte
 * order mark, and with any system's line endings. Failures are FAULT_USAGE. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/error.h"

#define LIST_FILE_BYTES_MAX ((size_t)512 << 20)

/* Start from {0}, with `nul_separated` if that is so. */
struct list_file {
    bool nul_separated; /* items end in a NUL, and none is a comment */
    struct buffer text;
    size_t at;
    size_t line; /* of the last item, from 1 */
};

/* "-" is standard input. */
bool list_file_read(struct list_file *list, const char *path, struct error *error);
/* The second half of list_file_read, for bytes that are in `text` already. No I/O. */
bool list_file_decode(struct list_file *list, struct error *error);
/* The next item, or NULL. Blank lines, and those that begin with # or ;, are skipped. The caller
 * may change it, and it lasts until list_file_free. */
char *list_file_next(struct list_file *list);
void list_file_free(struct list_file *list);
