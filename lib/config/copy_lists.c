#include "lib/config/copy_lists.h"

#include <string.h>
#include <sys/types.h>
#include <utf8proc.h>

#include "lib/base/limits.h"

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0"

bool copy_lists_add_rule(struct strings *rules, enum copy_rule kind, const char *pattern,
                         struct arena *arena, struct error *error)
{
    if (kind != COPY_RULE_GLOB && strcmp(pattern, "!") == 0) {
        rules->count = 0;
        return true;
    }
    if (kind != COPY_RULE_GLOB && (*pattern == '+' || *pattern == '-') &&
        (pattern[1] == ' ' || pattern[1] == '\t')) {
        kind = *pattern == '+' ? COPY_RULE_INCLUDE : COPY_RULE_EXCLUDE;
        pattern += 1 + strspn(pattern + 1, BLANKS);
    }
    if (strlen(pattern) >= LIMIT_PATH)
        return error_set(error, FAULT_USAGE, "a pattern is over the limit of %d bytes",
                         LIMIT_PATH - 1);
    if (rules->count == LIMIT_RULES)
        return error_set(
            error, FAULT_USAGE,
            "over the limit of %d patterns; to name files one by one, use --files-from",
            LIMIT_RULES);
    if (!rules->items)
        rules->items = arena_alloc(arena, LIMIT_RULES * sizeof *rules->items);
    rules->items[rules->count++] = arena_format(arena, "%c%s", (char)kind, pattern);
    return true;
}

static size_t blank_at(const char *text)
{
    return *text == ' ' || *text == '\t' ? 1 : strncmp(text, NO_BREAK_SPACE, 2) == 0 ? 2 : 0;
}

/* A blank that nobody sees would keep a pattern from matching, and what it names would be sent. */
static char *trim(char *line)
{
    while (blank_at(line))
        line += blank_at(line);
    char *end = line;
    for (char *at = line; *at;) {
        size_t blank = blank_at(at);
        at += blank ? blank : *at == '\\' && at[1] ? 2 : 1;
        end = blank ? end : at;
    }
    *end = '\0';
    return line;
}

static bool is_utf8(const char *text)
{
    int32_t character;
    for (ssize_t length; *text; text += length) {
        length = utf8proc_iterate((const uint8_t *)text, (ssize_t)strnlen(text, 4), &character);
        if (length < 0)
            return false;
    }
    return true;
}

bool copy_lists_read_rules(struct list_file *list, struct strings *rules, enum copy_rule kind,
                           struct arena *arena, struct error *error)
{
    for (char *line; (line = list_file_next(list));) {
        line = list->nul_separated ? line : trim(line);
        if (!is_utf8(line))
            return error_set(error, FAULT_USAGE,
                             "line %zu is not UTF-8; save the list as UTF-8, or write ? for that "
                             "character",
                             list->line);
        if (*line && !copy_lists_add_rule(rules, kind, line, arena, error))
            return error_wrap(error, "line %zu", list->line);
    }
    return true;
}

/* Drops the "." names and the spare slashes, in place. False if there is a "..". */
static bool tidy(char *path)
{
    char *out = path;
    size_t length;
    for (const char *name = path; *(name += strspn(name, "/")); name += length) {
        length = strcspn(name, "/");
        if (length == 2 && strncmp(name, "..", 2) == 0)
            return false;
        if (length == 1 && *name == '.')
            continue;
        if (out > path)
            *out++ = '/';
        out = (char *)memmove(out, name, length) + length;
    }
    *out = '\0';
    return true;
}

static bool add_name(struct buffer *paths, char *line, struct arena *arena, struct error *error)
{
    bool whole = line[strlen(line) - 1] == '/';
    if (!tidy(line))
        return error_set(error, FAULT_USAGE, "a name must stay inside the source, without '..'");
    if (strlen(line) > LIMIT_PATH - 2)
        return error_set(error, FAULT_USAGE, "a name is over the limit of %d bytes",
                         LIMIT_PATH - 2);
    if (paths->size / sizeof(char *) == LIMIT_SOURCES)
        return error_set(error, FAULT_USAGE, "over the limit of %d names; split the list",
                         LIMIT_SOURCES);
    const char *path = arena_format(arena, "%s%s", line, whole ? "" : *line ? "/." : ".");
    buffer_add(paths, (const void *)&path, sizeof path);
    return true;
}

bool copy_lists_read_names(struct list_file *list, struct strings *paths, struct arena *arena,
                           struct error *error)
{
    struct buffer found = {0};
    bool ok = list->text.size <= COPY_LISTS_NAME_BYTES_MAX ||
              error_set(error, FAULT_USAGE, "it is over the limit of %d MiB; split it",
                        COPY_LISTS_NAME_BYTES_MAX >> 20);
    for (char *line; ok && (line = list_file_next(list));)
        ok = add_name(&found, line, arena, error) || error_wrap(error, "line %zu", list->line);
    /* No paths at all would mean everything. */
    static const char *const top_alone = ".";
    size_t size = found.size ? found.size : sizeof top_alone;
    paths->count = size / sizeof *paths->items;
    paths->items = memcpy(arena_alloc(arena, size),
                          found.data ? (const void *)found.data : (const void *)&top_alone, size);
    buffer_free(&found);
    return ok;
}
