/* The syntax of the config file; docs/config.md states it. inih reads it with its default options.
 * Those allow 200 bytes a line and 49 a title, end a quoted value at ';' and an IPv6 key at ':', so
 * inih sees only the start of each line, and titles and values are taken from the whole one. */
#pragma once

#include <stddef.h>

#include "lib/base/error.h"

#define INIFILE_LINE_MAX 8192

/* The strings are trimmed, and valid during the call. Returning false ends the parse. */
struct inifile_reader {
    bool (*section)(void *context, const char *title, struct error *error);
    bool (*setting)(void *context, const char *key, const char *value, struct error *error);
    void *context;
    unsigned line; /* the one being read; after a failure, the one at fault */
};

/* `text` has a NUL after its `size` bytes. Fails with FAULT_USAGE. */
bool inifile_parse(const char *text, size_t size, struct inifile_reader *reader,
                   struct error *error);
