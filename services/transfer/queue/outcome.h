/* What the end of a run means for the past of its [job]. No I/O. */
#pragma once

#include "proto/messages.h"

/* A schedule's record, which holds its own strings and so must not be copied. */
struct outcomes {
    struct msg_schedule_record record;
    char failed_id[LIMIT_WORD + 1], reason[ERROR_TEXT_MAX];
};

void outcome_set_record(struct outcomes *past, const struct msg_schedule_record *record);
/* The job, with its first error as the reason if nothing stopped it as a whole. */
struct msg_job outcome_explain(const struct msg_job_report *report, struct arena *arena);
/* Counts a success or a failure. */
void outcome_count(struct outcomes *past, const struct msg_job *job);
/* Whether all that failed were files that changed as they were read. */
bool outcome_is_only_changes(const struct msg_job_report *report);
/* Whether each error is one that an edit, a move or a removal beneath the source would cause. */
bool outcome_may_be_from_changes(const struct msg_job_report *report);
