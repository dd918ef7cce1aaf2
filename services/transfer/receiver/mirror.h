/* The receiver's steps of a mirror, in the order in which they are declared: the checks that may
 * refuse it, the moves, and the removals. For the survey's thread. One that fails ends the job. */
#pragma once

#include "services/transfer/receiver/mirror_moves.h"

/* Without --force, a mirror is refused if this many files would go, and more than half. */
#define MIRROR_MANY 100

struct mirror {
    struct survey_view *view;
    struct mirror_plan plan;
    struct mirror_moves moves;
    struct removal removal;
    struct access fixed;
    struct folder target; /* makes the folders that files move to */
    struct error refusal; /* a dry run lists all changes before it gives this */
    struct arena arena;
};

struct mirror *mirror_new(struct survey_view *view);
void mirror_free(struct mirror *mirror);

/* After the names have been added to the plan. */
bool mirror_prepare(struct mirror *mirror, struct error *error);
/* After mirror_moves_read, and the sender's digests; before any file comes. */
bool mirror_begin(struct mirror *mirror, struct error *error);
/* After every file is on disk. */
bool mirror_end(struct mirror *mirror, struct error *error);

/* For a dry run, from any thread once the mirror has begun: whether the moves and removals that
 * were not made decide the answer to an offer, and which. */
bool mirror_foresee(const struct mirror *mirror, const char *path, enum verdict *verdict);
