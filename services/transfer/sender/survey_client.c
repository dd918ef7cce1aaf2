#include "services/transfer/sender/survey_client.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/transfer/disk/share.h"

/* The most that one element of a list takes in a frame, beside its strings. */
#define ELEMENT_BYTES 64
/* So few folders are asked about together with their parents, which saves round trips. */
#define FOLDERS_AT_ONCE 64

struct survey_client *survey_client_new(struct job *job, struct question *question)
{
    struct survey_client *survey = memory_zeroed(sizeof *survey);
    survey->job = job;
    survey->question = question;
    survey->filter = &question->walk->filter;
    survey->root_matches = memory_zeroed(survey->filter->root_count + 1);
    reader_init(&survey->reader, job);
    return survey;
}

void survey_client_free(struct survey_client *survey)
{
    reader_free(&survey->reader);
    tree_digest_free(&survey->tree);
    buffer_free(&survey->digests);
    buffer_free(&survey->names);
    buffer_free(&survey->rules);
    arena_free(&survey->arena);
    free(survey->root_matches);
    free(survey);
}

#define LIST_OF(buffer, type)                                       \
    {                                                               \
        (type *)(void *)(buffer).data, (buffer).size / sizeof(type) \
    }

const struct msg_frame_findings *survey_client_ask(struct survey_client *survey,
                                                   enum survey_step step)
{
    const struct msg_frame_findings *findings = question_ask(
        survey->question,
        &(struct msg_frame_survey){.step = step,
                                   .digests = LIST_OF(survey->digests, struct msg_survey_digest),
                                   .names = LIST_OF(survey->names, struct msg_survey_name),
                                   .rules = LIST_OF(survey->rules, struct msg_survey_rule),
                                   .entries = survey->tree.entries});
    survey->digests.size = survey->names.size = survey->rules.size = survey->bytes = 0;
    survey->last_digest.length = survey->last_name.length = 0;
    arena_reset(&survey->arena);
    return findings;
}

static bool is_full(const struct survey_client *survey)
{
    return survey->bytes >= SURVEY_LIST_BYTES;
}

static const char *keep(struct survey_client *survey, const char *text)
{
    survey->bytes += ELEMENT_BYTES + strlen(text);
    return arena_text(&survey->arena, text);
}

static void add_digest(struct survey_client *survey, const char *path, struct digest digest,
                       struct digest entries)
{
    size_t shared = survey_path_put(&survey->last_digest, path);
    struct msg_survey_digest element = {shared, keep(survey, path + shared), digest, entries};
    buffer_add(&survey->digests, &element, sizeof element);
}

bool survey_client_add_contents(struct survey_client *survey, const char *path,
                                struct digest digest)
{
    if (is_full(survey) && !survey_client_ask(survey, SURVEY_CONTENTS))
        return false;
    add_digest(survey, path, digest, (struct digest){0});
    return true;
}

bool survey_client_add_name(struct survey_client *survey, const char *path,
                            struct msg_survey_name name)
{
    if (is_full(survey) && !survey_client_ask(survey, SURVEY_NAMES))
        return false;
    name.shared = survey_path_put(&survey->last_name, path);
    name.rest = keep(survey, path + name.shared);
    buffer_add(&survey->names, &name, sizeof name);
    return true;
}

static bool add_rules(struct survey_client *survey)
{
    const struct exclude *exclude = &survey->filter->exclude;
    for (size_t i = 0; i < exclude->count; i++) {
        const struct exclude_rule *rule = &exclude->rules[i];
        struct msg_survey_rule element = {.glob = keep(survey, rule->glob),
                                          .anchored = rule->anchored,
                                          .folders_only = rule->folders_only,
                                          .source = keep(survey, rule->source ? rule->source : ""),
                                          .include = rule->include,
                                          .as_rsync = rule->as_rsync,
                                          .spares_source = rule->spares_source};
        buffer_add(&survey->rules, &element, sizeof element);
        if (is_full(survey) && !survey_client_ask(survey, SURVEY_RULES))
            return false;
    }
    return true;
}

char *survey_client_locate(const struct source_root *root, const char *path)
{
    const char *rest = path + strlen(root->name);
    if (strcmp(root->inner, ".") == 0)
        return memory_format("%s%s", root->base, rest);
    return memory_format("%s/%s%s", root->base[1] ? root->base : "", root->inner, rest);
}

void survey_client_note_volume(const struct survey_client *survey, const struct source_root *root,
                               const char *path)
{
    char *location = survey_client_locate(root, path);
    if (disk_is_mount_point(location))
        share_check_volume(survey->job->ctx->home, location, &(struct error){0});
    free(location);
}

static int enter(void *context, const char *path, const char **leaf)
{
    struct survey_client *survey = context;
    return reader_enter(&survey->reader, survey->root, path, leaf);
}

static enum tree_entry admit(void *context, int folder, const char *name, const char *path,
                             const struct stat *status)
{
    struct survey_client *survey = context;
    if (survey->question->closed)
        return TREE_STOP;
    enum admission admission =
        filter_admit(survey->filter, survey->root, folder, name, path, status);
    /* The walk does not come to a volume whose copy is up to date. */
    const struct msg_copy_options *options = &survey->job->request.options;
    struct stat above;
    if (options->mirror && !options->one_file_system && admission == ADMITTED && status &&
        S_ISDIR(status->st_mode) && fstat(folder, &above) == 0 && above.st_dev != status->st_dev)
        survey_client_note_volume(survey, survey->root, path);
    return admission == ADMITTED     ? TREE_COUNTED
           : admission == OWN_OUTPUT ? TREE_UNSURE
                                     : TREE_LEFT_OUT;
}

bool survey_client_take_root(struct survey_client *survey, const struct source_root *root,
                             struct stat *status)
{
    const char *leaf;
    survey->root = root;
    if (filter_find_source(survey->filter, root->name) != root)
        return false;
    int folder = enter(survey, root->name, &leaf);
    if (folder >= 0 && fstatat(folder, leaf, status, AT_SYMLINK_NOFOLLOW) == 0)
        return filter_admit(survey->filter, root, folder, leaf, root->name, status) == ADMITTED;
    *status = (struct stat){0};
    return true;
}

static uint8_t match_at(const struct msg_frame_findings *findings, size_t i)
{
    uint8_t match = i < findings->folders.size ? findings->folders.data[i] : FOLDER_DIFFERS;
    return match <= FOLDER_SAME ? match : FOLDER_DIFFERS;
}

/* Learns which of the sources that are folders have a copy. The receiver then reads those while
 * this end reads the sources. */
static bool ask_for_roots(struct survey_client *survey, struct buffer *present)
{
    const struct filter *filter = survey->filter;
    struct buffer asked = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < filter->root_count; i++) {
        struct stat status;
        if (survey_client_take_root(survey, &filter->roots[i], &status) &&
            S_ISDIR(status.st_mode)) {
            add_digest(survey, filter->roots[i].name, (struct digest){0}, (struct digest){0});
            buffer_add(&asked, &i, sizeof i);
        }
        if (!asked.size || (i + 1 < filter->root_count && !is_full(survey)))
            continue;
        const struct msg_frame_findings *findings = survey_client_ask(survey, SURVEY_ROOTS);
        ok = findings != NULL;
        for (size_t at = 0; ok && at < asked.size / sizeof i; at++) {
            size_t root = ((const size_t *)(void *)asked.data)[at];
            if (match_at(findings, at) == FOLDER_ABSENT)
                survey->root_matches[root] = FOLDER_ABSENT;
            else
                buffer_add(present, &root, sizeof root);
            survey->tree.tick = (int64_t)findings->tick;
            survey->tree.modeless = findings->modeless;
        }
        asked.size = 0;
    }
    buffer_free(&asked);
    return ok;
}

/* A folder to ask about. */
struct turn {
    struct tree_folder *folder;
    bool has_children; /* they are in the queue already */
};

static struct turn *turn_at(const struct buffer *queue, size_t i)
{
    return (struct turn *)(void *)queue->data + i;
}

static void queue_children(struct buffer *queue, size_t i)
{
    struct turn turn = *turn_at(queue, i);
    turn_at(queue, i)->has_children = true;
    for (struct tree_folder *child = turn.folder->child; child && !turn.has_children;
         child = child->sibling)
        buffer_add(queue, &(struct turn){.folder = child}, sizeof turn);
}

static size_t count_children(const struct tree_folder *folder)
{
    size_t count = 0;
    for (folder = folder->child; folder; folder = folder->sibling)
        count++;
    return count;
}

/* Level by level, into the folders that differ. The sources go alone, as most runs end there. */
static bool ask_for_folders(struct survey_client *survey, struct buffer *queue)
{
    for (size_t first = 0, end; first < queue->size / sizeof(struct turn); first = end) {
        for (end = first; end < queue->size / sizeof(struct turn) && !is_full(survey); end++) {
            const struct tree_folder *folder = turn_at(queue, end)->folder;
            add_digest(survey, folder->path, folder->all, folder->entries);
            size_t waiting = queue->size / sizeof(struct turn) - first;
            if (first && waiting + count_children(folder) <= FOLDERS_AT_ONCE)
                queue_children(queue, end);
        }
        const struct msg_frame_findings *findings = survey_client_ask(survey, SURVEY_FOLDERS);
        if (!findings)
            return false;
        for (size_t i = first; i < end; i++) {
            uint8_t match = turn_at(queue, i)->folder->match = match_at(findings, i - first);
            if (match == FOLDER_DIFFERS || match == FOLDER_SAME_ENTRIES)
                queue_children(queue, i);
        }
    }
    return true;
}

bool survey_client_compare(struct survey_client *survey, const struct survey_terms *theirs)
{
    const struct job *job = survey->job;
    bool by_digest = !job->request.checksum && !job->manifest && !survey->question->walk->selection;
    if (!by_digest)
        return !job->request.options.mirror || add_rules(survey);
    survey->tree = (struct tree_digest){.request = &job->request,
                                        .at_source = true,
                                        .has_mac = theirs->mac || disk_is_mac(),
                                        .source_is_mac = disk_is_mac(),
                                        .enter = enter,
                                        .admit = admit,
                                        .context = survey};
    struct buffer present = {0}, queue = {0};
    bool ok = add_rules(survey) && ask_for_roots(survey, &present);
    for (size_t at = 0; ok && at < present.size / sizeof at; at++) {
        const struct source_root *root = survey->root =
            &survey->filter->roots[((const size_t *)(void *)present.data)[at]];
        char *location = survey_client_locate(root, root->name);
        struct turn top = {.folder =
                               tree_digest_add(&survey->tree, root->name, location, root->access)};
        if (top.folder)
            buffer_add(&queue, &top, sizeof top);
        free(location);
    }
    ok = ok && ask_for_folders(survey, &queue);
    buffer_free(&present);
    buffer_free(&queue);
    return ok;
}

enum walk_need survey_client_need(struct survey_client *survey, const char *path)
{
    const struct tree_folder *folder = tree_digest_find(&survey->tree, path);
    if (!folder || folder->match < FOLDER_SAME_ENTRIES)
        return WALK_ALL;
    struct tree_amount amount = folder->match == FOLDER_SAME ? folder->sum : folder->own;
    question_count_skipped(survey->question, amount.files, amount.bytes);
    return folder->match == FOLDER_SAME ? WALK_NOTHING : WALK_FOLDERS;
}
