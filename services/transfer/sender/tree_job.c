#include "services/transfer/sender/tree_job.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "proto/digest.h"
#include "services/transfer/disk/contents.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/scan.h"
#include "services/transfer/disk/share.h"
#include "services/transfer/sender/source_names.h"

struct tree_job {
    struct job *job;
    struct question *question;
    struct survey_client *survey;
    dev_t device; /* of the last folder that the walk entered */
};

static void refuse_path(void *context, const struct error *error)
{
    const struct tree_job *tree = context;
    if (!tree->job->request.paths_may_vanish)
        question_tell(tree->question, &(struct msg_job_note){.kind = job_note_kind_name(NOTE_ERROR),
                                                             .path = "",
                                                             .reason = error->text,
                                                             .cause = error->cause});
}

/* A mirror notes each volume that it enters, so that a later run misses it. */
static enum walk_need need(void *context, const struct source_root *root, const char *path,
                           const struct stat *status)
{
    struct tree_job *tree = context;
    if (tree->job->request.options.mirror && status->st_dev != tree->device)
        survey_client_note_volume(tree->survey, root, path);
    tree->device = status->st_dev;
    return survey_client_need(tree->survey, path);
}

/* That of a share has been checked when the share was opened. */
static bool check_volumes(const struct tree_job *tree)
{
    const struct filter *filter = tree->survey->filter;
    struct error error;
    bool ok = true;
    for (const struct source_root *root = filter->roots;
         ok && root < filter->roots + filter->root_count; root++) {
        struct stat status;
        if (root->held || !survey_client_take_root(tree->survey, root, &status) ||
            !S_ISDIR(status.st_mode))
            continue;
        char *location = survey_client_locate(root, root->name);
        ok = share_check_volume(tree->job->ctx->home, location, &error) ||
             tree->job->request.options.force;
        free(location);
    }
    if (!ok) {
        error.cause = CAUSE_NO_VOLUME;
        error_prepend(&error, "nothing was changed without --force");
        question_fail(tree->question, &error);
    }
    return ok;
}

/* Whether a folder above the source is the copy of a source. The ends may reach one folder by
 * different shares or nodes, so its path cannot tell. */
static bool lies_in_a_copy(const struct filter *filter, const struct source_root *root)
{
    char *location = survey_client_locate(root, root->name);
    location[path_leaf(location) - location] = '\0';
    char *above = realpath(location, NULL);
    bool inside = false;
    for (char *slash; above && !inside && (slash = strrchr(above, '/'));) {
        *slash = '\0';
        if (!filter_find_source(filter, slash + 1))
            continue;
        int fd = disk_open_for_search(*above ? above : "/");
        if (fd < 0)
            continue;
        struct digest identity = folder_identity(fd);
        inside = identity.low && digest_equal(identity, filter->destination(filter->context));
        close(fd);
    }
    free(above);
    free(location);
    return inside;
}

/* In either case, the files of one source would be taken for extras of another. */
static bool check_sources_apart(const struct tree_job *tree)
{
    const struct filter *filter = tree->survey->filter;
    struct error error;
    bool ok = true;
    for (const struct source_root *root = filter->roots;
         ok && root < filter->roots + filter->root_count; root++) {
        const struct source_root *first = filter_find_source(filter, root->name);
        char *location = survey_client_locate(root, root->name);
        if (first != root && !filter_is_same_source(location, first))
            ok = error_fail(&error, CAUSE_EXISTS,
                            "nothing was changed: two sources are named '%s'; mirror them to "
                            "different folders",
                            root->name);
        else if (lies_in_a_copy(filter, root))
            ok = error_fail(&error, CAUSE_USAGE,
                            "nothing was changed: the source '%s' lies inside a copy that this "
                            "mirror would write",
                            root->name);
        free(location);
    }
    if (!ok)
        question_fail(tree->question, &error);
    return ok;
}

static bool has_folder(const struct tree_job *tree)
{
    const struct filter *filter = tree->survey->filter;
    struct stat status;
    for (size_t i = 0; i < filter->root_count; i++) {
        if (survey_client_take_root(tree->survey, &filter->roots[i], &status) &&
            S_ISDIR(status.st_mode))
            return true;
    }
    return false;
}

/* The receiver names the file, so it may be one that the job does not send. Returns it open. */
static int open_wanted(struct survey_client *survey, char *path, struct stat *status)
{
    const struct selection *selection = survey->question->walk->selection;
    if (!path_check(path, &(struct error){0}))
        return -1;
    int folder = -1;
    const char *leaf = NULL;
    for (char *end = path; *end;) {
        bool top = end == path;
        end += 1 + strcspn(end + 1, "/");
        char after = *end;
        *end = '\0';
        if (top)
            survey->root = filter_find_source(survey->filter, path);
        folder = survey->root ? reader_enter(&survey->reader, survey->root, path, &leaf) : -1;
        bool sent =
            folder >= 0 && fstatat(folder, leaf, status, AT_SYMLINK_NOFOLLOW) == 0 &&
            filter_admit(survey->filter, survey->root, folder, leaf, path, status) == ADMITTED;
        *end = after;
        if (!sent || (top && after && !selection_has(selection, end + 1)))
            return -1;
    }
    if (!leaf || !S_ISREG(status->st_mode) || (disk_flags(status) & DISK_DATALESS))
        return -1;
    return openat(folder, leaf, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static bool add_contents(struct survey_client *survey, const char *wanted)
{
    struct stat status;
    struct digest digest;
    char *path = memory_text(wanted);
    int fd = open_wanted(survey, path, &status);
    bool known = fd >= 0 && contents_digest(fd, &status, &survey->question->closed,
                                            &survey->reader.scratch, &digest);
    if (fd >= 0)
        close(fd);
    free(path);
    return !known || survey_client_add_contents(survey, wanted, digest);
}

/* Asks until the step is over. `wanted` gathers those paths of the findings, if it is not NULL. */
static const struct msg_frame_findings *run_step(struct survey_client *survey,
                                                 enum survey_step step, struct buffer *wanted)
{
    const struct msg_frame_findings *findings;
    do {
        findings = survey_client_ask(survey, step);
        for (size_t i = 0; findings && wanted && i < findings->wanted.count; i++) {
            if (wanted->size < SURVEY_MEMORY_MAX)
                scan_keep_name(wanted, findings->wanted.items[i]);
        }
        /* A dry run's refusal must not overtake its list. */
        if (findings && step == SURVEY_END &&
            !question_await_items(survey->question, &(uint64_t){0}))
            return NULL;
    } while (findings && findings->more);
    return findings;
}

/* Sets `*has_extras` if the copy holds something that the source lacks. */
static bool begin_mirror(struct survey_client *survey, bool *has_extras)
{
    uint64_t names;
    if (!source_names_add(survey, &names))
        return false;
    if (!names)
        return true;
    struct buffer wanted = {0};
    const struct msg_frame_findings *findings = run_step(survey, SURVEY_PLAN, &wanted);
    bool ok = findings != NULL;
    *has_extras = ok && findings->has_extras;
    for (const char *path = NULL; ok && (path = scan_next_name(&wanted, path));)
        ok = add_contents(survey, path);
    buffer_free(&wanted);
    return ok && (!*has_extras || run_step(survey, SURVEY_BEGIN, NULL));
}

/* A file that failed may be the new name of one that would go. What the walk could not read does
 * not count, since that has been told with the names. */
static void end_mirror(const struct tree_job *tree)
{
    uint64_t failed;
    if (!question_await_items(tree->question, &failed))
        return;
    if (failed <= tree->question->walk->failures)
        run_step(tree->survey, SURVEY_END, NULL);
    else
        question_tell(tree->question,
                      &(struct msg_job_note){.kind = job_note_kind_name(NOTE_WARNING),
                                             .path = "",
                                             .reason = "what the source lacks stays at the "
                                                       "destination until every file has arrived"});
}

static void run(struct tree_job *tree, const struct survey_terms *theirs)
{
    const struct msg_job_request *request = &tree->job->request;
    struct walk *walk = tree->question->walk;
    bool mirror = request->options.mirror, has_extras = false;
    if (mirror && !(check_volumes(tree) && check_sources_apart(tree)))
        return;
    bool surveys = mirror || (!request->pipe && !walk->selection && has_folder(tree));
    /* How a dry run asks about folders depends on the receiver's features too. */
    if (surveys || request->dry_run)
        walk->filter.destination(walk->filter.context);
    if (tree->question->closed)
        return;
    if (surveys && theirs->surveys &&
        !(survey_client_compare(tree->survey, theirs) &&
          (!mirror || begin_mirror(tree->survey, &has_extras))))
        return;
    walk_tree(walk);
    if (has_extras)
        end_mirror(tree);
}

void tree_job_run(struct job *job, struct question *question, const struct survey_terms *theirs)
{
    struct tree_job tree = {job, question, survey_client_new(job, question), 0};
    struct walk *walk = question->walk;
    struct arena arena = {0};
    walk->selection = selection_build(job->request.paths, &arena, refuse_path, &tree);
    walk->need = need;
    walk->need_context = &tree;
    run(&tree, theirs);
    survey_client_free(tree.survey);
    arena_free(&arena);
}
