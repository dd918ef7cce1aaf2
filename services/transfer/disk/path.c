#include "services/transfer/disk/path.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <utf8proc.h>

#include "lib/base/limits.h"
#include "lib/base/text.h"
#include "proto/digest.h"

#define PREFIX ".fourwire-"
#define SUFFIX ".part"
#define TEMPORARY_LENGTH (sizeof PREFIX - 1 + 32 + sizeof SUFFIX - 1)

/* In any letter case, because some file systems do not tell them apart. */
static bool is_temporary(const char *name, size_t length)
{
    return length == TEMPORARY_LENGTH && strncasecmp(name, PREFIX, strlen(PREFIX)) == 0 &&
           strncasecmp(name + length - strlen(SUFFIX), SUFFIX, strlen(SUFFIX)) == 0;
}

char *path_fold(const char *name, size_t length)
{
    utf8proc_uint8_t *folded = NULL;
    utf8proc_map((const uint8_t *)name, (utf8proc_ssize_t)length, &folded,
                 UTF8PROC_DECOMPOSE | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE);
    return (char *)folded;
}

bool path_is_ascii(const char *name)
{
    while (*name && !(*name & 0x80))
        name++;
    return !*name;
}

/* APFS takes a long s for an s. HFS+ passes over some invisible characters, whose first byte is one
 * of these two. */
static bool is_trash(const char *name)
{
    if (*name != '.' && *name != '\xe2' && *name != '\xef')
        return false;
    char *folded = path_is_ascii(name) ? NULL : path_fold(name, strcspn(name, "/"));
    bool same = strncasecmp(folded ? folded : name, PATH_TRASH, strlen(PATH_TRASH)) == 0;
    free(folded);
    return same;
}

bool path_is_reserved(const char *name)
{
    return is_trash(name) || path_is_temporary(name);
}

bool path_is_temporary(const char *name)
{
    return is_temporary(name, strlen(name));
}

static const char *name_problem(const char *name, size_t length)
{
    if (length <= 2 && strspn(name, ".") >= length)
        return "it must be relative and stay inside the inbox or share";
    if (length > NAME_MAX)
        return "a name in it is longer than 255 bytes";
    if (is_trash(name))
        return "such names are kept for the trash";
    return is_temporary(name, length) ? "such names are kept for partial files" : NULL;
}

bool path_check(const char *path, struct error *error)
{
    const char *name = path;
    for (size_t depth = 1;; depth++) {
        size_t length = strcspn(name, "/");
        const char *problem = depth > PATH_DEPTH_MAX ? "it is more than 512 folders deep"
                                                     : name_problem(name, length);
        if (problem)
            return error_fail(error, CAUSE_BAD_NAME, "refused the path '%.300s': %s", path,
                              problem);
        if (!name[length])
            return true;
        name += length + 1;
    }
}

char *path_tidy(const char *typed, struct arena *arena, struct error *error)
{
    char *tidy = arena_alloc(arena, strlen(typed) + 2), *out = tidy;
    for (const char *name = typed; *name; name += strspn(name, "/")) {
        size_t length = strcspn(name, "/");
        if (length != 1 || *name != '.') {
            if (out > tidy && length)
                *out++ = '/';
            out = (char *)memcpy(out, name, length) + length;
        }
        name += length;
    }
    const char *checked = *typed == '/' ? typed : tidy;
    return !*checked || path_check(checked, error) ? tidy : NULL;
}

const char *path_leaf(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool path_same_folder(const char *a, const char *b)
{
    size_t length = (size_t)(path_leaf(a) - a);
    return length == (size_t)(path_leaf(b) - b) && memcmp(a, b, length) == 0;
}

const char *path_beneath(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
        return NULL;
    return path + length + (path[length] == '/');
}

size_t path_depth(const char *path)
{
    size_t depth = 1;
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

struct path_temporary path_temporary(const char *leaf)
{
    struct path_temporary out;
    struct digest_text hex = digest_format(digest_of(leaf, strlen(leaf)));
    stpcpy(stpcpy(stpcpy(out.name, PREFIX), hex.text), SUFFIX);
    return out;
}
