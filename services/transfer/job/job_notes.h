/* The first errors and warnings of a job, kept for its history. Start from {0}. */
#pragma once

#include "proto/messages.h"

#define JOB_NOTES_BYTES_MAX (16 << 10)

struct job_notes {
    struct arena arena;
    struct msg_job_note *items;
    size_t count, warnings, bytes;
};

/* Other kinds of note are passed over, except that a restart forgets all. */
void job_notes_add(struct job_notes *notes, const struct msg_job_note *note);
void job_notes_free(struct job_notes *notes);
