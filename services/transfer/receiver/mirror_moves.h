/* Pairs the files that a mirror's copy lacks with its extras of the same contents. Sizes only
 * choose which files are read. It changes nothing on disk. For the survey's thread. */
#pragma once

#include "services/transfer/receiver/mirror_plan.h"

/* Start from {0}. */
struct mirror_moves {
    struct candidate *candidates; /* the extras that have the size of a missing file */
    size_t count;
};

/* Asks for the digests of the source's files that may have moved. */
void mirror_moves_want(struct mirror_moves *moves, struct mirror_plan *plan);
/* Reads the candidates, while the sender reads those. */
void mirror_moves_read(struct mirror_moves *moves, struct mirror_plan *plan);
/* Once the names have their digests: sets their `from`. */
void mirror_moves_pair(struct mirror_moves *moves, struct mirror_plan *plan);
void mirror_moves_free(struct mirror_moves *moves);
