#include "services/transfer/queue/outcome.h"

#include <string.h>

#include "lib/base/text.h"
#include "proto/job.h"

void outcome_set_record(struct outcomes *past, const struct msg_schedule_record *record)
{
    past->record = *record;
    text_copy(past->failed_id, sizeof past->failed_id, schema_text(&record->failed_id));
    text_copy(past->reason, sizeof past->reason, schema_text(&record->reason));
    past->record.failed_id = past->failed_id;
    past->record.reason = past->reason;
}

bool outcome_is_only_changes(const struct msg_job_report *report)
{
    size_t changed = 0;
    for (size_t i = 0; i < report->notes.count; i++) {
        const struct msg_job_note *note = &report->notes.items[i];
        changed += job_note_kind(note->kind) == NOTE_ERROR && note->cause == CAUSE_CHANGED;
    }
    return !*report->job.reason && changed == report->job.failed;
}

bool outcome_may_be_from_changes(const struct msg_job_report *report)
{
    size_t errors = 0;
    for (size_t i = 0; i < report->notes.count; i++) {
        const struct msg_job_note *note = &report->notes.items[i];
        if (job_note_kind(note->kind) != NOTE_ERROR)
            continue;
        bool moved = note->cause == CAUSE_NOT_FOUND || note->cause == CAUSE_WRONG_TYPE;
        if (note->cause != CAUSE_CHANGED && !(moved && strchr(note->path, '/')))
            return false;
        errors++;
    }
    return errors && !*report->job.reason;
}

struct msg_job outcome_explain(const struct msg_job_report *report, struct arena *arena)
{
    struct msg_job job = report->job;
    for (size_t i = 0; job.fault && !*job.reason && i < report->notes.count; i++) {
        const struct msg_job_note *note = &report->notes.items[i];
        if (job_note_kind(note->kind) != NOTE_ERROR)
            continue;
        job.reason = arena_format(arena, "%.2000s: %.2000s%s", note->path, note->reason,
                                  job.failed > 1 ? " (and more)" : "");
        job.cause = note->cause;
    }
    return job;
}

void outcome_count(struct outcomes *past, const struct msg_job *job)
{
    *(job->fault ? &past->record.last_failure : &past->record.last_success) = job->ended_at;
    past->record.failures = job->fault ? past->record.failures + 1 : 0;
    text_copy(past->failed_id, sizeof past->failed_id, job->fault ? job->id : "");
    text_copy(past->reason, sizeof past->reason, job->fault ? job->reason : "");
}
