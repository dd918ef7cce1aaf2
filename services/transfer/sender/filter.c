#include "services/transfer/sender/filter.h"

#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/transfer/disk/folder.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/sidecar.h"

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct source_root *)a)->name, ((const struct source_root *)b)->name);
}

const struct source_root *filter_find_source(const struct filter *filter, const char *name)
{
    const struct source_root *const *found = (const struct source_root *const *)tfind(
        &(struct source_root){.name = name}, &filter->names, compare_names);
    return found ? *found : NULL;
}

bool filter_is_same_source(const char *path, const struct source_root *root)
{
    struct stat a, b;
    char *other = memory_format("%s/%s", root->base, root->inner);
    bool same = lstat(path, &a) == 0 && lstat(other, &b) == 0 && a.st_dev == b.st_dev &&
                a.st_ino == b.st_ino;
    free(other);
    return same;
}

static const char *find_local_source(void *context, const char *path)
{
    char real[PATH_MAX];
    const struct source_root *root = filter_find_source(context, path_leaf(path));
    if (root && filter_is_same_source(path, root))
        return root->name;
    root = realpath(path, real) ? filter_find_source(context, path_leaf(real)) : NULL;
    return root && filter_is_same_source(real, root) ? root->name : NULL;
}

/* Only by its text: a peer must not learn which other paths exist here. */
static const char *find_shared_source(void *context, const char *path)
{
    const struct filter *filter = context;
    const struct source_root *root = filter->roots;
    struct arena arena = {0};
    const char *known = path_tidy(filter->request->remote, &arena, &(struct error){0});
    if (*path == '/')
        known = strcmp(root->inner, ".") == 0
                    ? root->base
                    : arena_format(&arena, "%s/%s", root->base, root->inner);
    bool same = known && strcmp(path, known) == 0;
    arena_free(&arena);
    return same ? root->name : NULL;
}

void filter_init(struct filter *filter)
{
    const struct msg_job_request *request = filter->request;
    size_t names = 0;
    for (const struct source_root *root = filter->roots; root < filter->roots + filter->root_count;
         root++)
        names += *(const struct source_root **)tsearch(root, &filter->names, compare_names) == root;
    filter->exclude.find_source =
        names && filter->roots->held ? find_shared_source : find_local_source;
    filter->exclude.context = filter;
    filter->exclude.cwd = request->cwd;
    filter->exclude.one_source = names == 1;
    for (size_t i = 0; i < request->exclude.count; i++)
        exclude_add(&filter->exclude, request->exclude.items[i]);
    exclude_add_ordered(&filter->exclude, request->options.rules);
}

void filter_free(struct filter *filter)
{
    exclude_free(&filter->exclude);
    memory_free_tree(&filter->names);
}

bool filter_has_mac(struct filter *filter)
{
    if (!filter->asked && filter->has_mac)
        filter->mac = filter->has_mac(filter->context);
    filter->asked = true;
    return filter->mac;
}

/* A destination inside the source holds the job's own output, under its sources' names. */
static bool is_own_output(const struct filter *filter, int folder, const char *name)
{
    if (!filter->destination || !filter_find_source(filter, name))
        return false;
    struct digest destination = filter->destination(filter->context);
    return destination.low && digest_equal(destination, folder_identity(folder));
}

enum admission filter_admit(struct filter *filter, const struct source_root *root, int folder,
                            const char *name, const char *path, const struct stat *status)
{
    bool beneath = path[strlen(root->name)] != '\0';
    if (!access_allows(root->access, folder, name, status) ||
        (beneath && sidecar_has_prefix(name) && filter_has_mac(filter) &&
         sidecar_is_attached(folder, name, root->access)))
        return HIDDEN;
    if (exclude_matches(&filter->exclude, path, status && S_ISDIR(status->st_mode)))
        return EXCLUDED;
    return beneath && is_own_output(filter, folder, name) ? OWN_OUTPUT : ADMITTED;
}
