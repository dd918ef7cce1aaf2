#include "services/transfer/common/exclude.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>
#include <wctype.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"

#define WILDCARDS "*?["

/* Reads one UTF-8 character, or one byte that begins none. The results sort as code points do. */
static uint32_t next_character(const char **text)
{
    const uint8_t *bytes = (const uint8_t *)*text;
    size_t length = *bytes < 0xc2 || *bytes > 0xf4 ? 1 : *bytes < 0xe0 ? 2 : *bytes < 0xf0 ? 3 : 4;
    uint32_t character = *bytes;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return *(const uint8_t *)(*text)++;
        character = character << 8 | bytes[i];
    }
    *text += length;
    return character;
}

static uint32_t next_literal(const char **glob)
{
    *glob += (*glob)[0] == '\\' && (*glob)[1];
    return next_character(glob);
}

/* Reads a class such as "[:digit:]", if there is one, and notes whether it holds `character`. */
static bool next_class(const char **glob, uint32_t character, bool *found)
{
    char name[8] = "";
    if (strncmp(*glob, "[:", 2) != 0)
        return false;
    size_t length = strspn(*glob + 2, "abcdefghijklmnopqrstuvwxyz");
    if (length >= sizeof name || strncmp(*glob + 2 + length, ":]", 2) != 0)
        return false;
    memcpy(name, *glob + 2, length);
    *found = *found || (character < 0x80 && iswctype(character, wctype(name)));
    *glob += length + 4;
    return true;
}

/* `glob` follows a "[". Returns what follows the set, or NULL if it is never closed. */
static const char *match_set(const char *glob, uint32_t character, bool *matches)
{
    bool negated = *glob == '!' || *glob == '^', found = false;
    glob += negated;
    for (const char *first = glob; *glob != ']' || glob == first;) {
        if (!*glob)
            return NULL;
        if (next_class(&glob, character, &found))
            continue;
        uint32_t low = next_literal(&glob), high = low;
        if (glob[0] == '-' && glob[1] && glob[1] != ']') {
            glob++;
            high = next_literal(&glob);
        }
        found = found || (low <= character && character <= high);
    }
    *matches = found != negated && character != '/';
    return glob + 1;
}

/* The offsets in a path that the glob so far can end at, ascending. Following all of them at once
 * needs no backtracking. */
struct offsets {
    size_t count;
    uint16_t at[EXCLUDE_PATH_MAX + 1];
};

/* Matches the glob's next element, which is no star, and returns what follows it. */
static const char *match_one(const char *glob, const char *path, struct offsets *offsets)
{
    const char *after = glob, *set_end = *glob == '[' ? match_set(glob + 1, 0, &(bool){0}) : NULL;
    uint32_t literal = next_literal(&after);
    size_t kept = 0;
    for (size_t i = 0; i < offsets->count && path[offsets->at[i]]; i++) {
        const char *rest = path + offsets->at[i];
        uint32_t character = next_character(&rest);
        bool matches = *glob == '?' ? character != '/' : character == literal;
        if (set_end)
            match_set(glob + 1, character, &matches);
        if (matches)
            offsets->at[kept++] = (uint16_t)(rest - path);
    }
    offsets->count = kept;
    return set_end ? set_end : after;
}

enum star {
    STAR_IN_NAME, /* any text without a slash */
    STAR_ANY,     /* any text */
    STAR_FOLDERS, /* any number of names, each with its slash */
};

static void match_star(enum star star, const char *path, struct offsets *offsets)
{
    uint16_t from[EXCLUDE_PATH_MAX + 1];
    size_t count = offsets->count, next = 0;
    memcpy(from, offsets->at, count * sizeof *from);
    offsets->count = 0;
    bool reached = false;
    for (const char *rest = path + from[0];; next_character(&rest)) {
        bool was_there = next < count && rest == path + from[next];
        next += was_there;
        if (was_there || (reached && (star != STAR_FOLDERS || rest[-1] == '/')))
            offsets->at[offsets->count++] = (uint16_t)(rest - path);
        reached = (reached || was_there) && (star != STAR_IN_NAME || *rest != '/');
        if (!*rest)
            break;
    }
}

/* Unless it is anchored, the glob may begin at any name in the path. For rsync, two stars between
 * slashes stand for at least one name. */
static bool glob_matches(const struct exclude_rule *rule, const char *path, bool anchored)
{
    const char *glob = rule->glob;
    struct offsets offsets;
    offsets.count = 1;
    offsets.at[0] = 0;
    if (!anchored)
        match_star(STAR_FOLDERS, path, &offsets);
    for (const char *start = glob; *glob && offsets.count;) {
        size_t stars = strspn(glob, "*");
        bool begins_name =
            rule->as_rsync ? glob == start && !anchored : glob == start || glob[-1] == '/';
        bool folders = stars > 1 && glob[stars] == '/' && begins_name;
        if (stars)
            match_star(folders     ? STAR_FOLDERS
                       : stars > 1 ? STAR_ANY
                                   : STAR_IN_NAME,
                       path, &offsets);
        glob = stars ? glob + stars + folders : match_one(glob, path, &offsets);
    }
    return offsets.count && !path[offsets.at[offsets.count - 1]];
}

bool exclude_glob_matches(const char *glob, const char *path)
{
    return strlen(path) <= EXCLUDE_PATH_MAX &&
           glob_matches(&(struct exclude_rule){.glob = glob}, path, true);
}

/* In a pattern without wildcards, rsync takes a backslash for itself. */
static bool text_matches(const char *text, const char *path, bool anchored)
{
    size_t length = strlen(text), whole = strlen(path);
    return length <= whole && strcmp(path + whole - length, text) == 0 &&
           (length == whole || (!anchored && path[whole - length - 1] == '/'));
}

static bool path_matches(const struct exclude_rule *rule, const char *path)
{
    if (rule->as_rsync && !strpbrk(rule->glob, WILDCARDS))
        return text_matches(rule->glob, path, rule->anchored);
    /* Most globs are for one name, and only the last can match. */
    const char *slash = strrchr(path, '/');
    bool one_name =
        !rule->anchored && slash && !strchr(rule->glob, '/') && !strstr(rule->glob, "**");
    return glob_matches(rule, one_name ? slash + 1 : path, one_name || rule->anchored);
}

/* `top` is the length of the source's name. */
static bool rule_matches(const struct exclude_rule *rule, const char *path, size_t top,
                         bool is_folder)
{
    if ((rule->folders_only && !is_folder) ||
        (rule->source && (strncmp(rule->source, path, top) != 0 || rule->source[top])))
        return false;
    if (path[top])
        return path_matches(rule, rule->anchored || rule->as_rsync ? path + top + 1 : path);
    if (rule->spares_source && is_folder)
        return false;
    return rule->anchored ? rule->source && !*rule->glob : path_matches(rule, path);
}

/* An accent may be stored with its letter or after it, and nobody sees which. Gives the first form,
 * to be freed; NULL for text that is ASCII. */
static char *compose(const char *text)
{
    const uint8_t *byte = (const uint8_t *)text;
    while (*byte && *byte < 0x80)
        byte++;
    if (!*byte)
        return NULL;
    /* Name by name, so that one that is not UTF-8 does not keep the others from matching. */
    struct buffer out = {0};
    for (size_t length; *text; text += length) {
        uint8_t *name = NULL;
        length = strcspn(text, "/");
        length += text[length] == '/';
        utf8proc_ssize_t size = utf8proc_map((const uint8_t *)text, (utf8proc_ssize_t)length, &name,
                                             UTF8PROC_STABLE | UTF8PROC_COMPOSE);
        buffer_add(&out, size < 0 ? (const void *)text : name, size < 0 ? length : (size_t)size);
        free(name);
    }
    buffer_add(&out, "", 1);
    return (char *)out.data;
}

static bool composed_matches(const struct exclude *exclude, const char *path, bool is_folder)
{
    size_t length = strlen(path), top = strcspn(path, "/");
    for (size_t i = 0; i < exclude->count && length && length <= EXCLUDE_PATH_MAX; i++) {
        const struct exclude_rule *rule = &exclude->rules[i];
        if ((!rule->last || rule->last == path[length - 1]) &&
            rule_matches(rule, path, top, is_folder))
            return !rule->include;
    }
    return false;
}

bool exclude_matches(const struct exclude *exclude, const char *path, bool is_folder)
{
    char *composed = exclude->count ? compose(path) : NULL;
    bool matches = composed_matches(exclude, composed ? composed : path, is_folder);
    free(composed);
    return matches;
}

static const char *keep_composed(struct arena *arena, const char *text)
{
    char *composed = compose(text);
    const char *kept = arena_text(arena, composed ? composed : text);
    free(composed);
    return kept;
}

bool exclude_add_rule(struct exclude *exclude, const struct exclude_rule *rule)
{
    if (exclude->count == EXCLUDE_RULES_MAX)
        return false;
    if (exclude->count == exclude->capacity) {
        exclude->capacity = 2 * exclude->capacity + 16;
        exclude->rules = memory_resize(exclude->rules, exclude->capacity, sizeof *rule);
    }
    struct exclude_rule *copy = &exclude->rules[exclude->count++];
    *copy = *rule;
    copy->glob = keep_composed(&exclude->arena, rule->glob);
    copy->source = rule->source ? keep_composed(&exclude->arena, rule->source) : NULL;
    const char *end = copy->glob + strlen(copy->glob) - (*copy->glob != 0);
    copy->last = *(strchr("*?]/", *end) ? "" : end);
    return true;
}

/* Drops the "." names, and the slashes that are doubled or last. */
static char *tidy(struct arena *arena, const char *typed)
{
    char *path = arena_alloc(arena, strlen(typed) + 1), *out = path;
    bool slash = *typed == '/';
    for (size_t length; *(typed += strspn(typed, "/")); typed += length) {
        length = strcspn(typed, "/");
        if (length == 1 && *typed == '.')
            continue;
        if (slash)
            *out++ = '/';
        out = (char *)memcpy(out, typed, length) + length;
        slash = true;
    }
    return path;
}

/* If the glob begins with the path of a source, adds a rule for the rest, below that source. */
static bool add_by_path(struct exclude *exclude, const char *glob, struct exclude_rule rule)
{
    const char *cwd = *glob == '/' ? "" : exclude->cwd;
    char *path =
        tidy(&exclude->arena, arena_format(&exclude->arena, "%s%s%s", cwd, *cwd ? "/" : "", glob));
    /* A plain relative glob that stays in the working folder is no path: it matches anywhere. */
    size_t skip = *glob == '/' || *glob == '.' ? 0 : strlen(cwd);
    for (char *end = path; *end;) {
        end += 1 + strcspn(end + 1, "/");
        bool last = !*end;
        *end = '\0';
        const char *source = (size_t)(end - path) < skip || (last && exclude->one_source)
                                 ? NULL
                                 : exclude->find_source(exclude->context, path);
        if (source) {
            rule.glob = last ? "" : end + 1;
            rule.anchored = true;
            rule.source = source;
            exclude_add_rule(exclude, &rule);
            return true;
        }
        *end = last ? '\0' : '/';
    }
    return false;
}

/* Lists that were written for `rsync photos DEST` begin their paths with "photos/". */
static void add_by_name(struct exclude *exclude, struct exclude_rule rule)
{
    size_t length = strcspn(rule.glob, "/");
    rule.source = arena_copy(&exclude->arena, rule.glob, length);
    if (strpbrk(rule.source, WILDCARDS) || !(rule.anchored || rule.glob[length]))
        return;
    rule.glob += length + (rule.glob[length] != 0);
    rule.anchored = true;
    exclude_add_rule(exclude, &rule);
}

/* `rule` has its last three flags. */
static void add_typed(struct exclude *exclude, const char *typed, struct exclude_rule rule)
{
    rule.folders_only = *typed && typed[strlen(typed) - 1] == '/';
    rule.anchored = *typed == '/' || strncmp(typed, "./", 2) == 0;
    rule.glob = tidy(&exclude->arena, typed);
    rule.glob += *rule.glob == '/';
    bool is_path = (rule.anchored || (!rule.as_rsync && strchr(rule.glob, '/'))) &&
                   add_by_path(exclude, typed, rule);
    if (!*rule.glob || (is_path && rule.anchored))
        return;
    exclude_add_rule(exclude, &rule);
    if (rule.as_rsync)
        add_by_name(exclude, rule);
}

void exclude_add(struct exclude *exclude, const char *glob)
{
    add_typed(exclude, glob, (struct exclude_rule){0});
}

void exclude_add_ordered(struct exclude *exclude, struct strings rules)
{
    bool includes = false;
    for (size_t i = 0; i < rules.count; i++) {
        const char *text = rules.items[i];
        size_t length = strlen(text);
        if (length < 2)
            continue;
        struct exclude_rule rule = {.include = *text == '+', .as_rsync = *text != '='};
        includes = includes || rule.include;
        rule.spares_source = exclude->one_source && (includes || rule.as_rsync);
        /* Three stars after a folder stand for the folder too. */
        if (rule.as_rsync && length > 5 && strcmp(text + length - 4, "/***") == 0)
            add_typed(exclude, arena_copy(&exclude->arena, text + 1, length - 4), rule);
        add_typed(exclude, text + 1, rule);
    }
}

void exclude_free(struct exclude *exclude)
{
    free(exclude->rules);
    arena_free(&exclude->arena);
}
