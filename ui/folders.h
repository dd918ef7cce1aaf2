/* This machine's folders, as the page browses them. */
#pragma once

#include <jansson.h>

#include "lib/base/buffer.h"
#include "lib/config/home.h"

#define FOLDERS_ENTRIES_MAX 500000

/* Appends a line for each entry, like those of `fourwire ls --json`. A link to a folder has
 * `"opens": true`. */
bool folders_list(const char *path, struct buffer *out, struct error *error);
bool folders_make(const char *path, struct error *error);
/* Where browsing may start: [{"kind": "home", "inbox", "share" or "volume", "name", "path"}]. */
json_t *folders_places(const struct home *home);
