/* From the names and values of the options that say what a job copies, and how, to its request.
 * The command line and the config's jobs share it. Failures are FAULT_USAGE. */
#pragma once

#include "lib/base/error.h"
#include "proto/messages.h"

struct copy_setting {
    const char *name;  /* as on the command line, without the dashes */
    const char *value; /* of a flag: "", or a word such as "yes" or "no" */
};

/* `is_flag` may be NULL. */
bool copy_settings_is_known(const char *name, bool *is_flag);
/* The known names, one by one; NULL after the last. */
const char *copy_settings_name(size_t index);
/* Takes the settings in order, passing over names that are not known, and refuses those that
 * contradict each other or the request, which has its two ends already. It reads the lists that
 * they name; a relative path starts from `folder`, or with NULL from the working folder. */
bool copy_settings_apply(const struct copy_setting *settings, size_t count, const char *folder,
                         struct msg_job_request *request, struct arena *arena, struct error *error);
