/* The syntax of the config file; docs/config.md states it. inih cannot read it: as its makers ship
 * it, it stops at 200 bytes a line, cuts quoted values at ';' and splits an IPv6 key at ':'. */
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
