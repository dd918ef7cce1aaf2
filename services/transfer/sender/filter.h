/* Which entries of a job's sources are sent, for each pass over them. For one thread. */
#pragma once

#include "proto/messages.h"
#include "services/transfer/common/exclude.h"
#include "services/transfer/disk/source.h"

enum admission {
    ADMITTED,
    HIDDEN, /* the peer may not see it, or it is a sidecar, which goes with its owner */
    EXCLUDED,
    OWN_OUTPUT, /* the job writes there */
};

/* Start with the first six fields, and the rest zero. */
struct filter {
    const struct source_root *roots;
    size_t root_count;
    const struct msg_job_request *request;
    /* The folder_identity of the job's destination. It blocks until that is known. May be NULL. */
    struct digest (*destination)(void *context);
    /* Whether either end of the job is a Mac. It blocks likewise, and may be NULL. */
    bool (*has_mac)(void *context);
    void *context;

    bool asked, mac; /* the answer of has_mac */
    void *names;     /* a tsearch tree of the roots */
    struct exclude exclude;
};

void filter_init(struct filter *filter);
void filter_free(struct filter *filter);

bool filter_has_mac(struct filter *filter);
/* The first source with that name, or NULL. Only that one is sent. */
const struct source_root *filter_find_source(const struct filter *filter, const char *name);
bool filter_is_same_source(const char *path, const struct source_root *root);
/* For the entry `name` of an open folder, which the destination knows as `path`. `status` is NULL
 * if it could not be looked at. */
enum admission filter_admit(struct filter *filter, const struct source_root *root, int folder,
                            const char *name, const char *path, const struct stat *status);
/* Whether the entries of a folder are sent, if its source is on the volume `top`. */
static inline bool filter_enters(const struct filter *filter, dev_t top, const struct stat *folder)
{
    return !filter->request->options.one_file_system || folder->st_dev == top;
}
