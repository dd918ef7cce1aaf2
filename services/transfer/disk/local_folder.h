/* The folder on this machine that a local copy goes to: whether it is safe to write there. */
#pragma once

#include "lib/config/home.h"
#include "proto/schema.h"

/* Fails with CAUSE_NO_VOLUME if the folder's parent is missing, or its drive is not mounted; and
 * with FAULT_USAGE if a copy would lie in a source, or a source in a copy. All paths are absolute,
 * and the folder itself need not exist. */
bool local_folder_check(const struct home *home, const char *folder, struct strings sources,
                        struct error *error);
