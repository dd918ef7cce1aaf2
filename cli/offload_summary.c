#include "cli/offload_summary.h"

#include "lib/base/text.h"
#include "proto/job.h"

bool offload_summary_applies(const struct msg_job_request *request)
{
    enum action action = job_action(request->action);
    return action == ACTION_OFFLOAD || action == ACTION_VERIFY;
}

bool offload_summary_print_note(const struct msg_job_note *note, FILE *out, struct arena *arena)
{
    bool is_result = *note->type && job_note_kind(note->kind) != NOTE_PLAN;
    if (is_result) {
        fprintf(out, "%s: %s\n", text_printable(arena, note->path),
                text_printable(arena, note->reason));
        fflush(out);
    }
    return is_result;
}

/* A job that was cut off has given no verdict. */
const char *offload_summary_verdict(const struct msg_job *job, const char *reason,
                                    struct arena *arena)
{
    bool is_offload = job_action(job->action) == ACTION_OFFLOAD;
    if (!is_offload || (*job->verdict && job_state(job->state) != JOB_CANCELLED))
        return job->verdict;
    return arena_format(arena, "Do not erase the card: %s.",
                        *reason ? reason : "the job gave no verdict");
}
