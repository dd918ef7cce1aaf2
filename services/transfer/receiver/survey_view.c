#include "services/transfer/receiver/survey_view.h"

#include <string.h>

#include "proto/survey.h"
#include "services/transfer/disk/sidecar.h"

/* The most that one takes in a frame, beside the strings that are kept. */
#define ELEMENT_BYTES 64

bool survey_view_admits(const struct survey_view *view, int folder, const char *name,
                        const char *path, const struct stat *status)
{
    const struct access *access = view->dest->access;
    return access_allows(access, folder, name, status) &&
           !(view->has_mac && sidecar_has_prefix(name) && strchr(path, '/') &&
             sidecar_is_attached(folder, name, access)) &&
           !exclude_matches(&view->exclude, path, status && S_ISDIR(status->st_mode));
}

static const char *keep(struct survey_view *view, const char *text)
{
    view->bytes += strlen(text);
    return arena_text(&view->arena, text);
}

static void add(struct survey_view *view, struct buffer *list, const void *element, size_t size)
{
    buffer_add(list, element, size);
    view->bytes += ELEMENT_BYTES;
    if (view->bytes >= SURVEY_LIST_BYTES)
        view->flush(view->context);
}

void survey_view_want(struct survey_view *view, const char *path)
{
    const char *kept = keep(view, path);
    add(view, &view->wanted, (const void *)&kept, sizeof kept);
}

static void add_note(struct survey_view *view, enum note_kind kind, struct msg_job_note note)
{
    note.kind = job_note_kind_name(kind);
    note.path = keep(view, note.path);
    note.reason = keep(view, note.reason);
    note.from = keep(view, note.from ? note.from : "");
    add(view, &view->notes, &note, sizeof note);
}

void survey_view_fail(struct survey_view *view, const char *path, const struct error *error)
{
    add_note(
        view, NOTE_ERROR,
        (struct msg_job_note){
            .path = path, .reason = error->text, .cause = error->cause, .at_destination = true});
}

void survey_view_warn(struct survey_view *view, const char *path, const char *reason)
{
    add_note(view, NOTE_WARNING, (struct msg_job_note){.path = path, .reason = reason});
}

void survey_view_tell(struct survey_view *view, enum change change, const char *path,
                      const struct stat *status, const char *from)
{
    const struct msg_job_request *request = &view->dest->job->request;
    enum note_type type = S_ISREG(status->st_mode)   ? NOTE_FILE
                          : S_ISDIR(status->st_mode) ? NOTE_FOLDER
                          : S_ISLNK(status->st_mode) ? NOTE_LINK
                                                     : NOTE_OTHER;
    if (request->dry_run || request->options.verbose)
        add_note(view, request->dry_run ? NOTE_PLAN : NOTE_CHANGE,
                 (struct msg_job_note){.path = path,
                                       .reason = change_reason(change),
                                       .action = change_action(change),
                                       .type = job_note_type_name(type),
                                       .size = type == NOTE_FILE ? (uint64_t)status->st_size : 0,
                                       .from = from});
}
