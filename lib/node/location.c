#include "lib/node/location.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>

#include "lib/base/limits.h"
#include "lib/base/memory.h"
#include "proto/card.h"

bool location_absolute(const char *typed, const char **out, struct arena *arena,
                       struct error *error)
{
    char here[PATH_MAX] = "";
    if (!*typed)
        return error_set(error, FAULT_USAGE, "an empty argument is not a path");
    if (*typed != '/' && !getcwd(here, sizeof here))
        return error_system(error, "cannot find the current folder");
    char *path = arena_format(arena, "%s%s%s", here, strlen(here) > 1 ? "/" : "", typed);
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        path[--length] = '\0';
    *out = path;
    return length <= LIMIT_PATH ||
           error_set(error, FAULT_USAGE, "a path is over the limit of %d bytes: %.200s...",
                     LIMIT_PATH, path);
}

/* Such a path would mean something else to the process that opens it. */
static bool names_own_descriptor(const char *path)
{
    static const char *const prefixes[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return strcmp(path, "/dev/stdin") == 0;
}

static bool ends_in_dots(const char *path)
{
    const char *last = strrchr(path, '/');
    return strcmp(last, "/.") == 0 || strcmp(last, "/..") == 0;
}

bool location_source(const char *typed, const char **out, struct arena *arena, struct error *error)
{
    if (!location_absolute(typed, out, arena, error))
        return false;
    if (names_own_descriptor(*out))
        return error_set(error, FAULT_USAGE, "to send a pipe, use `- --name NAME` in place of %s",
                         typed);
    if (typed[strlen(typed) - 1] != '/' && !ends_in_dots(*out))
        return true;
    char real[PATH_MAX];
    if (!realpath(*out, real))
        return !ends_in_dots(*out) || error_system(error, "cannot send %s", typed);
    *out = arena_text(arena, real);
    return strcmp(real, "/") != 0 ||
           error_set(error, FAULT_USAGE, "/ has no name to arrive under; name the folders in it");
}

/* Steps over one character. A byte that is not UTF-8 counts as a letter. */
static int32_t next_character(const char **text)
{
    int32_t character;
    ssize_t length =
        utf8proc_iterate((const uint8_t *)*text, (ssize_t)strnlen(*text, 4), &character);
    *text += length > 0 ? length : 1;
    return length > 0 ? character : 'x';
}

static bool is_dash(int32_t character)
{
    /* A soft hyphen, a hyphen bullet, three minus signs and a box-drawing line. */
    static const int32_t others[] = {0xad, 0x2043, 0x2d7, 0x2212, 0x2796, 0x2500};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (character == others[i])
            return true;
    }
    return utf8proc_category(character) == UTF8PROC_CATEGORY_PD;
}

static bool is_invisible(int32_t character)
{
    utf8proc_category_t category = utf8proc_category(character);
    /* The tags that end a flag emoji are part of what is shown. */
    return character < 0xe0000 &&
           (category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
            category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL ||
            category == UTF8PROC_CATEGORY_ZP);
}

static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

bool location_check_dash(const char *typed, struct error *error)
{
    const char *rest = typed;
    int32_t first = 0;
    while (*rest && is_invisible(first = next_character(&rest)) && !is_dash(first))
        continue;
    return *typed == '-' || !is_dash(first) || exists(typed) ||
           error_set(error, FAULT_USAGE,
                     "'%.200s' looks like an option with a pasted dash; type it again with plain "
                     "hyphens",
                     typed);
}

bool location_check_visible(const char *typed, const char *what, struct error *error)
{
    for (const char *rest = typed; *rest;) {
        bool first = rest == typed || rest[-1] == '/';
        int32_t character = next_character(&rest);
        const char *after = rest;
        bool last = !*rest || *rest == '/';
        /* Inside a name most of them are spelling, as in Persian or in a screenshot's time. */
        bool zero_width = character == 0x200b || character == 0x2060 || character == 0xfeff;
        bool joins_option = character >= 0x80 && *rest && is_dash(next_character(&after)) &&
                            *after && is_dash(next_character(&after));
        bool stray = character == ' '
                         ? !*rest
                         : first || last || zero_width || joins_option || character == '\r';
        if (is_invisible(character) && stray)
            return error_set(
                error, FAULT_USAGE, "%s '%.200s' has %s (U+%04X); remove it", what, typed,
                character == '\r'  ? "a carriage return, as from a script with Windows line endings"
                : character == ' ' ? "a space at its end"
                                   : "an invisible character",
                (unsigned)character);
    }
    return true;
}

bool location_folder(const char *typed, const char **out, struct arena *arena, struct error *error)
{
    struct stat status;
    bool found = stat(typed, &status) == 0;
    const char *colon = typed + strcspn(typed, ":/");
    if (*colon == ':' && colon != typed && (!found || !colon[1 + strspn(colon + 1, "/")]))
        return error_set(error, FAULT_USAGE,
                         "'%.200s' names no paired node; for a folder of that name, write ./%.200s",
                         typed, typed);
    if (found && !S_ISDIR(status.st_mode))
        return error_set(
            error, FAULT_USAGE,
            "%s is not a folder; name the folder to copy into, or - for standard output", typed);
    return (found || location_check_visible(typed, "the destination", error)) &&
           location_absolute(typed, out, arena, error);
}

bool location_split(const char *typed, const char **peer, const char **path, struct arena *arena,
                    struct error *error)
{
    size_t length = strcspn(typed, ":");
    *peer = arena_copy(arena, typed, length);
    if (!typed[length] || !card_is_name(*peer))
        return error_set(
            error, FAULT_USAGE,
            "'%.200s' is not a place on a peer; write PEER: or PEER:PATH, with the colon", typed);
    *path = typed + length + 1;
    /* A habit from scp, which would leave a folder named ~ that is dangerous to remove. */
    if (strcspn(*path, "/") == 1 && **path == '~')
        return error_set(error, FAULT_USAGE,
                         "a path on %s starts in its inbox or with a share's name, not with ~",
                         *peer);
    return strlen(*path) <= LIMIT_PATH ||
           error_set(error, FAULT_USAGE, "the path on %s is over the limit of %d bytes", *peer,
                     LIMIT_PATH);
}
