#include "lib/config/copy_settings.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/config/copy_lists.h"
#include "lib/config/setting.h"

#define COMPRESS_LEVEL_MAX 19

struct reading {
    struct msg_job_request *request;
    const struct copy_setting *settings;
    size_t count;
    const char *folder;
    struct arena *arena;
    struct error *error;
    bool from0, used_input;
    bool ordered; /* the patterns are more than those of --exclude */
};

static bool open_list(struct reading *reading, struct list_file *list, const char *path)
{
    bool is_input = strcmp(path, "-") == 0;
    *list = (struct list_file){.nul_separated = reading->from0};
    if (is_input && reading->folder)
        return error_set(reading->error, FAULT_USAGE, "a job in the config has no standard input");
    if (is_input && reading->used_input)
        return error_set(reading->error, FAULT_USAGE, "only one list can come from standard input");
    reading->used_input = reading->used_input || is_input;
    if (reading->folder && *path != '/')
        path = arena_format(reading->arena, "%s/%s", reading->folder, path);
    return list_file_read(list, path, reading->error);
}

static bool read_rules(struct reading *reading, enum copy_rule kind, const char *path)
{
    struct list_file list;
    reading->ordered = true;
    bool ok = open_list(reading, &list, path) &&
              copy_lists_read_rules(&list, &reading->request->options.rules, kind, reading->arena,
                                    reading->error);
    list_file_free(&list);
    return ok || error_wrap(reading->error, "the list %.300s", path);
}

static bool set_exclude_from(struct reading *reading, const char *path)
{
    return read_rules(reading, COPY_RULE_EXCLUDE, path);
}

static bool set_include_from(struct reading *reading, const char *path)
{
    return read_rules(reading, COPY_RULE_INCLUDE, path);
}

/* A mirror takes a name that is missing for one that was removed, so a slip would go unseen. */
static bool check_no_blank_at_end(struct strings paths, struct error *error)
{
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        size_t length = strlen(path);
        length -= length > 2 && strcmp(path + length - 2, "/.") == 0 ? 2 : 0;
        if (length && strchr(" \t", path[length - 1]))
            return error_set(error, FAULT_USAGE,
                             "'%.*s' ends in a blank; remove that, or use --from0 if the name does",
                             (int)length, path);
    }
    return true;
}

static bool set_files_from(struct reading *reading, const char *path)
{
    struct msg_job_request *request = reading->request;
    struct list_file list;
    if (request->paths.count)
        return error_set(reading->error, FAULT_USAGE, "--files-from may be given only once");
    if ((request->sources.count ? request->sources.count : request->local.count) > 1)
        return error_set(reading->error, FAULT_USAGE,
                         "--files-from needs one source: the folder that its names start from");
    bool ok = open_list(reading, &list, path) &&
              copy_lists_read_names(&list, &request->paths, reading->arena, reading->error) &&
              (!request->options.mirror || reading->from0 ||
               check_no_blank_at_end(request->paths, reading->error));
    list_file_free(&list);
    return ok || error_wrap(reading->error, "the list %.300s", path);
}

static bool set_exclude(struct reading *reading, const char *glob)
{
    return copy_lists_add_rule(&reading->request->options.rules, COPY_RULE_GLOB, glob,
                               reading->arena, reading->error);
}

static bool set_include(struct reading *reading, const char *pattern)
{
    reading->ordered = true;
    return copy_lists_add_rule(&reading->request->options.rules, COPY_RULE_INCLUDE, pattern,
                               reading->arena, reading->error);
}

static bool set_compress(struct reading *reading, const char *level)
{
    reading->request->options.compress = arena_text(reading->arena, level);
    return strcmp(level, "auto") == 0 || strcmp(level, "no") == 0 ||
           text_number(level, 1, COMPRESS_LEVEL_MAX, &(uint64_t){0}) ||
           error_set(
               reading->error, FAULT_USAGE,
               "--compress needs auto (the default), no, or a level from 1 to %d, not '%.200s'",
               COMPRESS_LEVEL_MAX, level);
}

#define FLAG(field) .flag = offsetof(struct msg_job_request, field)

static const struct key {
    const char *name;
    bool (*set)(struct reading *reading, const char *value); /* NULL for a flag */
    size_t flag; /* where a flag is in the request; 0 if it is not kept there */
    bool not_for_pipe;
} keys[] = {
    {"overwrite", FLAG(overwrite)},
    {"checksum", FLAG(checksum)},
    {"bond", FLAG(bond)},
    {"force", FLAG(options.force)},
    {"keep-both", FLAG(options.keep_both)},
    {"verbose", FLAG(options.verbose)},
    {"verify", FLAG(options.verify)},
    {"mirror", FLAG(options.mirror), .not_for_pipe = true},
    {"update", FLAG(options.update), .not_for_pipe = true},
    {"one-file-system", FLAG(options.one_file_system), .not_for_pipe = true},
    {"owners", FLAG(options.owners), .not_for_pipe = true},
    {"acls", FLAG(options.acls), .not_for_pipe = true},
    {"from0", .not_for_pipe = true},
    {"compress", .set = set_compress},
    {"exclude", .set = set_exclude},
    {"include", .set = set_include, .not_for_pipe = true},
    {"exclude-from", .set = set_exclude_from, .not_for_pipe = true},
    {"include-from", .set = set_include_from, .not_for_pipe = true},
    {"files-from", .set = set_files_from, .not_for_pipe = true},
};

static const struct key *find_key(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (strcmp(keys[i].name, name) == 0)
            return &keys[i];
    }
    return NULL;
}

bool copy_settings_is_known(const char *name, bool *is_flag)
{
    const struct key *key = find_key(name);
    if (key && is_flag)
        *is_flag = !key->set;
    return key != NULL;
}

const char *copy_settings_name(size_t index)
{
    return index < COUNT_OF(keys) ? keys[index].name : NULL;
}

/* These come first, so that no list is read for a job that is refused anyway. */
static bool read_flags(struct reading *reading)
{
    for (size_t i = 0; i < reading->count; i++) {
        const struct copy_setting *setting = &reading->settings[i];
        const struct key *key = find_key(setting->name);
        bool on = true;
        if (!key)
            continue;
        if (!key->set && *setting->value && !setting_flag(setting->value, &on, reading->error))
            return error_wrap(reading->error, "%s", key->name);
        if (on && key->not_for_pipe && reading->request->pipe)
            return error_set(reading->error, FAULT_USAGE,
                             "--%s is for files and folders, not for a pipe", key->name);
        if (!key->set)
            *(key->flag ? (bool *)((char *)reading->request + key->flag) : &reading->from0) = on;
    }
    return true;
}

static bool check_conflicts(const struct msg_job_request *request, struct error *error)
{
    const struct msg_copy_options *options = &request->options;
    const char *replaces = options->mirror      ? "mirror"
                           : options->update    ? "update"
                           : request->overwrite ? "overwrite"
                                                : NULL;
    if (options->keep_both && replaces)
        return error_set(error, FAULT_USAGE,
                         "--keep-both and --%s do not go together: one leaves a file that differs "
                         "in its place, and the other replaces it",
                         replaces);
    return !options->force || options->mirror ||
           error_set(error, FAULT_USAGE, "--force is only for --mirror");
}

/* Globs of --exclude alone go where every release knows them, as far as they fit there. */
static bool place_rules(struct reading *reading)
{
    struct strings *rules = &reading->request->options.rules;
    if (!reading->ordered) {
        for (size_t i = 0; i < rules->count; i++)
            rules->items[i]++;
        reading->request->exclude = *rules;
        *rules = (struct strings){0};
        return reading->request->exclude.count <= LIMIT_EXCLUDES ||
               error_set(reading->error, FAULT_USAGE,
                         "--exclude may be given at most %d times; --exclude-from takes more",
                         LIMIT_EXCLUDES);
    }
    size_t bytes = 0;
    for (size_t i = 0; i < rules->count; i++)
        bytes += strlen(rules->items[i]) + 2;
    return bytes <= COPY_LISTS_RULE_BYTES_MAX ||
           error_set(reading->error, FAULT_USAGE,
                     "the patterns add up to more than %d KiB; to name files one by one, use "
                     "--files-from",
                     COPY_LISTS_RULE_BYTES_MAX >> 10);
}

static size_t size_in_frame(struct strings list, size_t each)
{
    size_t bytes = 0;
    for (size_t i = 0; i < list.count; i++)
        bytes += strlen(list.items[i]) + each;
    return bytes;
}

/* The first frame of a stream carries all that a peer must know to walk its source. */
static bool check_fits_frame(const struct msg_job_request *request, struct error *error)
{
    if (!request->sources.count)
        return true;
    struct strings further = {request->sources.items + 1, request->sources.count - 1};
    size_t bytes = size_in_frame(request->exclude, 0) + size_in_frame(request->options.rules, 3) +
                   size_in_frame(further, 0);
    if (bytes > LIMIT_EXCLUDE_BYTES)
        return error_set(error, FAULT_USAGE, "the --exclude globs may add up to %d KiB at most",
                         LIMIT_EXCLUDE_BYTES >> 10);
    return bytes + size_in_frame(request->paths, 3) <= LIMIT_EXCLUDE_BYTES ||
           error_set(error, FAULT_USAGE,
                     "for a source on a peer, the names of --files-from and the patterns may add "
                     "up to %d KiB; split the list, or send from the peer",
                     LIMIT_EXCLUDE_BYTES >> 10);
}

bool copy_settings_apply(const struct copy_setting *settings, size_t count, const char *folder,
                         struct msg_job_request *request, struct arena *arena, struct error *error)
{
    struct reading reading = {.request = request,
                              .settings = settings,
                              .count = count,
                              .folder = folder,
                              .arena = arena,
                              .error = error};
    if (!read_flags(&reading) || !check_conflicts(request, error))
        return false;
    request->overwrite = request->overwrite || request->options.mirror || request->options.update;
    for (size_t i = 0; i < count; i++) {
        const struct key *key = find_key(settings[i].name);
        if (key && key->set && !key->set(&reading, settings[i].value))
            return false;
    }
    return place_rules(&reading) && check_fits_frame(request, error);
}
