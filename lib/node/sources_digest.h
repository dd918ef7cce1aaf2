/* Tells one card from the next that is mounted in its place, for an offload that runs later. */
#pragma once

#include "proto/digest.h"

/* Over the names, sizes and times of the files at or beneath these paths. Hidden names are left
 * out, as a system changes those whenever it mounts a card. It reads no file, and is never zero. */
struct digest sources_digest(struct strings paths);
