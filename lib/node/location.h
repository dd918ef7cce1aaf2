/* A place here or on a peer, as a person types it. */
#pragma once

#include "lib/base/arena.h"
#include "lib/base/error.h"

/* An absolute path whose last part is the name under which it arrives. A link is not followed,
 * unless a slash, "." or ".." after it says that the folder is meant. */
bool location_source(const char *typed, const char **out, struct arena *arena, struct error *error);
/* An absolute path to a file or folder that need not exist yet. */
bool location_absolute(const char *typed, const char **out, struct arena *arena,
                       struct error *error);
/* The local folder of a get, which need not exist yet. */
bool location_folder(const char *typed, const char **out, struct arena *arena, struct error *error);
/* Refuses an option whose hyphens an editor has turned into other dashes, unless it is a file. */
bool location_check_dash(const char *typed, struct error *error);
/* Refuses the name of something to be made if it has a character that was surely pasted by
 * mistake, such as the carriage return of a Windows script. `what` is its role, for the error. */
bool location_check_visible(const char *typed, const char *what, struct error *error);
/* Splits PEER:PATH at its first colon. */
bool location_split(const char *typed, const char **peer, const char **path, struct arena *arena,
                    struct error *error);
