/* The paths that a peer may name, and the names that transfer keeps for itself. No I/O. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"

#define PATH_DEPTH_MAX 512
#define PATH_LISTED_NAME_MAX 1023 /* that readdir can give: macOS counts characters, not bytes */
#define PATH_TRASH ".fourwire-trash-" /* followed by the id of the user whose trash it is */

/* True for a relative path of ordinary names: none empty, ".", ".." or reserved. */
bool path_check(const char *path, struct error *error);
/* Drops the "." names and spare slashes that people type, then checks. "" is the top. */
char *path_tidy(const char *typed, struct arena *arena, struct error *error);
const char *path_leaf(const char *path);
bool path_same_folder(const char *a, const char *b);
/* What follows `folder` and its slash in `path`: "" for the folder itself, NULL if not beneath it.
 */
const char *path_beneath(const char *path, const char *folder);
/* A name as volumes that merge letter case and Unicode forms see it, for the caller to free; NULL
 * if it is not UTF-8. */
char *path_fold(const char *name, size_t length);
bool path_is_ascii(const char *name);
/* How many names it has. */
size_t path_depth(const char *path);

/* The name under which `leaf` is written until it is whole: always the same, so that a later run
 * finds it, and of one length, so that the longest name has one too. */
struct path_temporary {
    char name[48];
};
struct path_temporary path_temporary(const char *leaf);
/* A temporary name, or a trash's. Neither is ever sent, listed or received. */
bool path_is_reserved(const char *name);
bool path_is_temporary(const char *name);
