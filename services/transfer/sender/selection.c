#include "services/transfer/sender/selection.h"

#include <stdlib.h>
#include <string.h>

#include "services/transfer/disk/path.h"

struct listed {
    const char *rest; /* what is left of the path at the level that is being built */
    bool whole;
};

static int rank(char byte)
{
    return byte == '/' ? 1 : byte ? (unsigned char)byte + 1 : 0;
}

/* A folder's paths follow it at once, and the names in a folder come in the order of strcmp. */
static int compare_listed(const void *left, const void *right)
{
    const char *a = ((const struct listed *)left)->rest, *b = ((const struct listed *)right)->rest;
    for (; *a && *a == *b; a++)
        b++;
    return rank(*a) - rank(*b);
}

/* How many of the paths begin with the same name as the first. */
static size_t run_length(const struct listed *paths, size_t count)
{
    size_t length = strcspn(paths->rest, "/"), run = 1;
    while (run < count && strncmp(paths[run].rest, paths->rest, length) == 0 &&
           rank(paths[run].rest[length]) <= 1)
        run++;
    return run;
}

static void build(struct selection *node, struct listed *paths, size_t count, struct arena *arena)
{
    for (; count && !*paths->rest; paths++, count--)
        node->whole = node->whole || paths->whole;
    if (node->whole || !count)
        return;
    for (size_t at = 0; at < count; node->count++)
        at += run_length(paths + at, count - at);
    node->children = arena_alloc(arena, node->count * sizeof *node->children);
    for (struct selection *child = node->children; count; child++) {
        size_t run = run_length(paths, count), length = strcspn(paths->rest, "/");
        child->name = arena_copy(arena, paths->rest, length);
        for (size_t i = 0; i < run; i++)
            paths[i].rest += length + (paths[i].rest[length] == '/');
        build(child, paths, run, arena);
        paths += run;
        count -= run;
    }
}

const struct selection *selection_build(struct strings paths, struct arena *arena,
                                        void (*refused)(void *context, const struct error *error),
                                        void *context)
{
    if (!paths.count)
        return NULL;
    struct arena scratch = {0};
    struct listed *list = arena_alloc(&scratch, paths.count * sizeof *list);
    size_t count = 0;
    for (size_t i = 0; i < paths.count; i++) {
        struct error error;
        const char *tidy = path_tidy(paths.items[i], &scratch, &error);
        if (tidy)
            list[count++] = (struct listed){tidy, strcmp(path_leaf(paths.items[i]), ".") != 0};
        else
            refused(context, &error);
    }
    qsort(list, count, sizeof *list, compare_listed);
    struct selection *top = arena_alloc(arena, sizeof *top);
    build(top, list, count, arena);
    arena_free(&scratch);
    return selection_beneath(top);
}

static int compare_name(const void *path, const void *child)
{
    const char *name = ((const struct selection *)child)->name;
    size_t length = strcspn(path, "/");
    int order = strncmp(path, name, length);
    return order ? order : -(name[length] != '\0');
}

bool selection_has(const struct selection *top, const char *path)
{
    while (top && *path) {
        const struct selection *child =
            top->count ? bsearch(path, top->children, top->count, sizeof *child, compare_name)
                       : NULL;
        if (!child)
            return false;
        top = selection_beneath(child);
        path += strlen(child->name);
        path += *path == '/';
    }
    return true;
}
