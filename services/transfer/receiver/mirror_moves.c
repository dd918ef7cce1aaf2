#include "services/transfer/receiver/mirror_moves.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/os/stat.h"
#include "services/transfer/disk/contents.h"

/* How much of two candidates is compared. */
enum depth {
    BY_SIZE,
    BY_CONTENTS,
    BY_TIME,
};

struct candidate {
    struct mirror_extra *extra;
    size_t used[BY_TIME + 1]; /* of the first of a run of equals: so many of the run are taken */
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare(const struct mirror_extra *a, const struct mirror_extra *b, enum depth depth)
{
    int orders[] = {ORDER(a->size, b->size), ORDER(a->digest.low, b->digest.low),
                    ORDER(a->digest.high, b->digest.high), ORDER(a->mtime.tv_sec, b->mtime.tv_sec),
                    ORDER(a->mtime.tv_nsec, b->mtime.tv_nsec)};
    for (size_t i = 0; i <= 2 * (size_t)depth; i++) {
        if (orders[i])
            return orders[i];
    }
    return 0;
}

static int compare_candidates(const void *a, const void *b)
{
    return compare(((const struct candidate *)a)->extra, ((const struct candidate *)b)->extra,
                   BY_TIME);
}

static int compare_places(const void *a, const void *b)
{
    return ORDER(((const struct candidate *)a)->extra, ((const struct candidate *)b)->extra);
}

/* The first candidate that equals the name so far, or NULL. */
static struct candidate *find(const struct mirror_moves *moves, const struct mirror_name *name,
                              enum depth depth)
{
    struct mirror_extra key = {
        .size = name->size, .digest = name->digest, .mtime = {name->mtime, name->mtime_ns}};
    size_t low = 0;
    for (size_t high = moves->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare(moves->candidates[middle].extra, &key, depth) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < moves->count && !compare(moves->candidates[low].extra, &key, depth)
               ? &moves->candidates[low]
               : NULL;
}

static bool is_missing(const struct mirror_name *name)
{
    return name->kind == NAME_FILE && !name->present && !name->kept && !name->from;
}

void mirror_moves_want(struct mirror_moves *moves, struct mirror_plan *plan)
{
    size_t count;
    struct mirror_extra *extras = mirror_plan_extras(plan, &count);
    moves->candidates = memory_zeroed((count + 1) * sizeof *moves->candidates);
    for (size_t i = 0; i < count; i++) {
        if (S_ISREG(extras[i].mode))
            moves->candidates[moves->count++].extra = &extras[i];
    }
    qsort(moves->candidates, moves->count, sizeof *moves->candidates, compare_candidates);
    for (const struct mirror_name *name = plan->first; name; name = name->next) {
        struct candidate *first = is_missing(name) ? find(moves, name, BY_SIZE) : NULL;
        if (first) {
            first->used[BY_SIZE] = 1;
            survey_view_want(plan->view, name->path);
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < moves->count; i++) {
        struct candidate each = moves->candidates[i];
        if (each.used[BY_SIZE] ||
            (kept && each.extra->size == moves->candidates[kept - 1].extra->size))
            moves->candidates[kept++] = each;
    }
    moves->count = kept;
}

static bool read_extra(struct survey_view *view, struct mirror_extra *extra, struct buffer *scratch)
{
    struct stat status;
    int fd = folder_open_file(&view->folder, extra->path, &status, &(struct error){0});
    bool ok = fd >= 0 && (uint64_t)status.st_size == extra->size &&
              contents_digest(fd, &status, &view->stopping, scratch, &extra->digest);
    if (fd >= 0)
        close(fd);
    return ok;
}

void mirror_moves_read(struct mirror_moves *moves, struct mirror_plan *plan)
{
    struct buffer scratch = {0};
    size_t kept = 0;
    /* Folder by folder, for the sake of a spinning disk. */
    qsort(moves->candidates, moves->count, sizeof *moves->candidates, compare_places);
    for (size_t i = 0; i < moves->count && !plan->view->stopping; i++) {
        if (read_extra(plan->view, moves->candidates[i].extra, &scratch))
            moves->candidates[kept++] = moves->candidates[i];
    }
    moves->count = kept;
    qsort(moves->candidates, moves->count, sizeof *moves->candidates, compare_candidates);
    buffer_free(&scratch);
}

static void pair(struct mirror_moves *moves, struct mirror_name *name, enum depth depth)
{
    struct candidate *first = find(moves, name, depth);
    while (first && !name->from) {
        const struct candidate *next = first + first->used[depth];
        if (next == moves->candidates + moves->count || compare(next->extra, first->extra, depth))
            return;
        first->used[depth]++;
        name->from = next->extra->taken ? NULL : next->extra;
        next->extra->taken = true;
    }
}

/* Among files of the same contents, one that has the time too needs no second comparison. */
void mirror_moves_pair(struct mirror_moves *moves, struct mirror_plan *plan)
{
    for (enum depth depth = BY_TIME; depth >= BY_CONTENTS; depth--) {
        for (struct mirror_name *name = plan->first; name; name = name->next) {
            if (is_missing(name) && name->has_digest)
                pair(moves, name, depth);
        }
    }
}

void mirror_moves_free(struct mirror_moves *moves)
{
    free(moves->candidates);
}
