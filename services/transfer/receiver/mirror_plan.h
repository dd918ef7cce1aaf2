/* What a mirror's source has, and from that, what its copy has too much of. It changes nothing on
 * disk. For the survey's thread. */
#pragma once

#include "proto/survey.h"
#include "services/transfer/disk/removal.h"
#include "services/transfer/receiver/survey_view.h"

/* An entry of the source. */
struct mirror_name {
    const char *path;
    struct mirror_name *next; /* in the order in which they came */
    struct mirror_name *root; /* the source that it belongs to; may be itself */
    uint64_t size;
    int64_t mtime;
    uint32_t mtime_ns;
    uint8_t kind;                    /* up to NAME_GONE */
    bool named, listed, kept, empty; /* as the sender told */
    bool is_entry;                   /* of a folder that is listed */
    bool present;                    /* nothing is to be moved to it */
    bool outdated;                   /* a file of another size or time is in its place */
    bool cleared;                    /* an extra is in its place */
    bool has_digest;
    struct digest digest;
    struct mirror_extra *from; /* the file that moves to it */
    uint64_t going;            /* of a root: its files that would be removed */
};

/* An entry of the copy that the source lacks. */
struct mirror_extra {
    const char *path;
    struct mirror_name *root;
    uint64_t size;
    struct timespec mtime;
    mode_t mode;
    bool in_the_way; /* it must go before the new files can come */
    bool gone;       /* it has been moved or removed */
    bool taken;      /* it is to move */
    struct digest digest;
    size_t first; /* the index of the first extra beneath it, or its own */
};

/* Start with `view` and `removal`, and the rest zero. */
struct mirror_plan {
    struct survey_view *view;
    struct removal *removal;
    struct mirror_name *first, *last;
    void *names; /* a tsearch tree */
    bool has_kept, merges_names, told_of_others;
    struct buffer extras; /* a folder comes after what it holds */
    struct buffer untidy; /* the paths of the folders that stay, and hold partial files */
    size_t bytes;
    struct arena arena;
};

void mirror_plan_free(struct mirror_plan *plan);
/* `path` has been checked. */
bool mirror_plan_add(struct mirror_plan *plan, const char *path, const struct msg_survey_name *name,
                     struct error *error);
/* After the last name: finds the extras. */
bool mirror_plan_make(struct mirror_plan *plan, struct error *error);
/* How many files the copy of a root holds (in the inbox, of the peer's), counted no further than
 * `enough`. */
uint64_t mirror_plan_count(struct mirror_plan *plan, const char *path, uint64_t enough);

/* Once the plan is made, these two are safe from any thread. */
struct mirror_name *mirror_plan_find(const struct mirror_plan *plan, const char *path);
/* Whether an extra is in the place of the path, or of a folder above it. */
bool mirror_plan_is_cleared(const struct mirror_plan *plan, const char *path);

static inline struct mirror_extra *mirror_plan_extras(const struct mirror_plan *plan, size_t *count)
{
    *count = plan->extras.size / sizeof(struct mirror_extra);
    return (struct mirror_extra *)(void *)plan->extras.data;
}
/* Its kind, size and time as they were found. */
struct stat mirror_plan_status(const struct mirror_extra *extra);
