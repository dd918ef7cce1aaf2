#include "services/transfer/disk/share_sources.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "services/transfer/disk/asked.h"
#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/path.h"

struct open_share {
    SLIST_ENTRY(open_share) link;
    const char *typed; /* its name, as the peer wrote it */
    struct share share;
};

/* Paths beneath a share, which a glob has matched so far. */
struct matches {
    const char **paths;
    size_t count, capacity;
};

struct search {
    struct folder folder;
    struct arena arena; /* for one glob: the job keeps only its final matches */
    struct error *error;
};

static bool refuse_too_many(struct error *error)
{
    return error_fail(error, CAUSE_LIMIT,
                      "over the limit of %d matches; get the folder that holds them",
                      LIMIT_SOURCES);
}

static bool add_match(struct search *search, struct matches *out, const char *folder,
                      const char *name)
{
    if (out->count == LIMIT_SOURCES)
        return refuse_too_many(search->error);
    if (out->count == out->capacity) {
        out->capacity = out->capacity * 2 + 16;
        out->paths =
            (const char **)memory_resize((void *)out->paths, out->capacity, sizeof(char *));
    }
    const char *path = arena_format(&search->arena, "%s%s%s", folder, *folder ? "/" : "", name);
    out->paths[out->count++] = path;
    return path_check(path, search->error);
}

/* Of a name in the folder last entered. */
static bool is_visible(struct search *search, const char *name, bool as_folder)
{
    struct stat status;
    return !path_is_reserved(name) &&
           fstatat(search->folder.fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           access_allows(search->folder.access, search->folder.fd, name, &status) &&
           (!as_folder || S_ISDIR(status.st_mode));
}

static bool match_entries(struct search *search, const char *path, const char *glob, bool folders,
                          struct matches *out)
{
    int fd = openat(search->folder.fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    bool ok = true;
    for (const struct dirent *entry; entries && ok && (errno = 0, entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && asked_glob_matches(glob, name) &&
            is_visible(search, name, folders))
            ok = add_match(search, out, path, name);
    }
    if (ok && (!entries || errno))
        ok = error_system(search->error, "cannot read the folder '%.300s'", path);
    if (entries)
        closedir(entries);
    else if (fd >= 0)
        close(fd);
    return ok;
}

static bool match_in(struct search *search, const char *path, const char *name, bool folders,
                     struct matches *out)
{
    if (folder_enter_all(&search->folder, path, search->error) < 0)
        return false;
    if (is_visible(search, name, folders))
        return add_match(search, out, path, name);
    return !asked_is_glob(name) || match_entries(search, path, name, folders, out);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* One name of the glob at a time. The caller frees `found`, even after a failure. */
static bool match(struct search *search, const char *glob, struct matches *found)
{
    const char *top = "";
    bool ok = true;
    for (const char *rest = glob; ok && *rest;) {
        size_t length = strcspn(rest, "/");
        const char *name = arena_copy(&search->arena, rest, length);
        struct matches before = *found;
        struct strings folders =
            rest == glob ? (struct strings){&top, 1} : (struct strings){before.paths, before.count};
        *found = (struct matches){0};
        rest += length + (rest[length] == '/');
        for (size_t i = 0; ok && i < folders.count; i++)
            ok = match_in(search, folders.items[i], name, *rest != '\0', found);
        free((void *)before.paths);
    }
    if (found->count)
        qsort((void *)found->paths, found->count, sizeof *found->paths, compare_paths);
    return ok;
}

static bool add_root(struct share_sources *sources, const struct share *share, const char *inner,
                     const char *name, struct error *error)
{
    if (sources->count == LIMIT_SOURCES)
        return refuse_too_many(error);
    if (sources->count == sources->capacity) {
        sources->capacity = sources->capacity * 2 + 1;
        sources->roots = memory_resize(sources->roots, sources->capacity, sizeof *sources->roots);
    }
    sources->roots[sources->count++] = (struct source_root){.base = share->path,
                                                            .inner = inner,
                                                            .name = name,
                                                            .held = &share->root,
                                                            .access = &share->access};
    return true;
}

static const struct share *open_share(struct share_sources *sources,
                                      const struct share_query *query, enum share_use use,
                                      const char *name, struct error *error)
{
    struct open_share *open;
    SLIST_FOREACH(open, &sources->shares, link)
    {
        if (strcmp(open->typed, name) == 0)
            return &open->share;
    }
    open = arena_alloc(query->arena, sizeof *open);
    open->typed = name;
    if (!share_open(query, use, name, &open->share, error))
        return NULL;
    SLIST_INSERT_HEAD(&sources->shares, open, link);
    return &open->share;
}

static bool add_matches(struct share_sources *sources, const struct share *share,
                        struct search *search, const char *glob, struct arena *arena)
{
    struct matches found = {0};
    bool ok = match(search, glob, &found);
    if (ok && !found.count)
        ok = error_fail(search->error, CAUSE_NOT_FOUND, "nothing matches '%s/%.300s'", share->name,
                        glob);
    for (size_t i = 0; ok && i < found.count; i++) {
        const char *path = arena_text(arena, found.paths[i]);
        ok = add_root(sources, share, path, path_leaf(path), search->error);
    }
    free((void *)found.paths);
    return ok;
}

bool share_sources_add(struct share_sources *sources, const struct share_query *query,
                       enum share_use use, const char *path, bool may_be_glob, struct error *error)
{
    path = path_tidy(path, query->arena, error);
    if (!path)
        return false;
    size_t length = strcspn(path, "/");
    const char *inner = path[length] ? path + length + 1 : ".";
    const struct share *share =
        open_share(sources, query, use, arena_copy(query->arena, path, length), error);
    if (!share)
        return false;
    struct search search = {.error = error};
    folder_init(&search.folder, share->root);
    search.folder.access = &share->access;
    /* The walk checks what is beneath it. */
    bool ok = may_be_glob && asked_is_glob(inner)
                  ? add_matches(sources, share, &search, inner, query->arena)
                  : folder_check_access(&search.folder, inner, error) &&
                        add_root(sources, share, inner, path_leaf(path), error);
    folder_free(&search.folder);
    arena_free(&search.arena);
    return ok;
}

void share_sources_free(struct share_sources *sources)
{
    const struct open_share *open;
    SLIST_FOREACH(open, &sources->shares, link)
    close(open->share.root);
    free(sources->roots);
    *sources = (struct share_sources){0};
}
