#include "services/transfer/job/job_notes.h"

#include <string.h>

#include "proto/job.h"

/* So that they leave room for errors. */
#define WARNINGS_MAX 10

void job_notes_add(struct job_notes *notes, const struct msg_job_note *note)
{
    enum note_kind kind = job_note_kind(note->kind);
    if (kind == NOTE_RESTART)
        job_notes_free(notes);
    bool wanted = kind == NOTE_ERROR || (kind == NOTE_WARNING && notes->warnings < WARNINGS_MAX);
    if (!wanted || notes->count == LIMIT_KEPT_NOTES || notes->bytes >= JOB_NOTES_BYTES_MAX)
        return;
    if (!notes->items)
        notes->items = arena_alloc(&notes->arena, LIMIT_KEPT_NOTES * sizeof *notes->items);
    struct msg_job_note *kept = &notes->items[notes->count++];
    schema_copy(schema_job_note(), kept, note, &notes->arena);
    notes->warnings += kind == NOTE_WARNING;
    notes->bytes += strlen(kept->path) + strlen(kept->reason);
}

void job_notes_free(struct job_notes *notes)
{
    arena_free(&notes->arena);
    *notes = (struct job_notes){0};
}
