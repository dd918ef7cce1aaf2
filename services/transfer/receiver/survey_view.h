/* The destination as a survey sees it: without what the job leaves out or may not touch. What the
 * survey finds goes out through it too. For the survey's thread. */
#pragma once

#include "proto/change.h"
#include "services/transfer/common/exclude.h"
#include "services/transfer/receiver/destination.h"

struct survey_view {
    struct destination *dest;
    struct folder folder; /* makes nothing */
    struct exclude exclude;
    bool has_mac;
    uint64_t unchanged; /* the files of the sources that are the same throughout */
    atomic_bool stopping;
    struct msg_frame_findings findings; /* so far, but for their lists */
    struct buffer notes, wanted;
    size_t bytes; /* of those two in a frame */
    struct arena arena;
    /* Sends the findings so far, and waits to be asked for more. */
    void (*flush)(void *context);
    void *context;
};

/* Whether the entry `name` of an open folder belongs to the copy. `status` may be NULL. */
bool survey_view_admits(const struct survey_view *view, int folder, const char *name,
                        const char *path, const struct stat *status);

void survey_view_want(struct survey_view *view, const char *path);
void survey_view_fail(struct survey_view *view, const char *path, const struct error *error);
void survey_view_warn(struct survey_view *view, const char *path, const char *reason);
/* If the job lists its changes. `from` may be NULL. */
void survey_view_tell(struct survey_view *view, enum change change, const char *path,
                      const struct stat *status, const char *from);
