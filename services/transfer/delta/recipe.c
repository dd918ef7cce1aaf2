#include "services/transfer/delta/recipe.h"

#include <string.h>

size_t recipe_after(const struct recipe *recipe, uint64_t at)
{
    size_t index = 0;
    while (index < recipe->count && recipe->runs[index].end <= at)
        index++;
    return index;
}

static struct msg_range clip(const struct recipe *recipe, struct piece piece)
{
    return (struct msg_range){piece.offset > recipe->start ? piece.offset : recipe->start,
                              pieces_end(piece) < recipe->end ? pieces_end(piece) : recipe->end};
}

/* `run` lies just before the run at `index`. */
static void insert(struct recipe *recipe, size_t index, struct recipe_run run)
{
    struct recipe_run *at = recipe->runs + index;
    if (index && at[-1].end == run.start && at[-1].shift == run.shift) {
        at[-1].end = run.end;
    } else if (index < recipe->count && at->start == run.end && at->shift == run.shift) {
        at->start = run.start;
    } else if (recipe->count < ROUNDS_FOUND_MAX) {
        memmove(at + 1, at, (recipe->count++ - index) * sizeof *at);
        *at = run;
    }
}

void recipe_add(struct recipe *recipe, struct piece piece, uint64_t old_offset)
{
    for (struct msg_range left = clip(recipe, piece); left.start < left.end;) {
        size_t index = recipe_after(recipe, left.start);
        uint64_t taken = index < recipe->count ? recipe->runs[index].start : UINT64_MAX;
        uint64_t resume = index < recipe->count ? recipe->runs[index].end : UINT64_MAX;
        if (left.start < taken)
            insert(recipe, index,
                   (struct recipe_run){left.start, taken < left.end ? taken : left.end,
                                       (int64_t)(old_offset - piece.offset)});
        left.start = resume;
    }
}

bool recipe_has(const struct recipe *recipe, struct piece piece)
{
    struct msg_range left = clip(recipe, piece);
    for (size_t i = recipe_after(recipe, left.start);
         i < recipe->count && recipe->runs[i].start <= left.start; i++)
        left.start = recipe->runs[i].end;
    return left.start >= left.end;
}

uint64_t recipe_total(const struct recipe *recipe)
{
    uint64_t total = 0;
    for (size_t i = 0; i < recipe->count; i++)
        total += recipe->runs[i].end - recipe->runs[i].start;
    return total;
}

void recipe_list(const struct recipe *recipe, struct buffer *out)
{
    for (size_t i = 0; i < recipe->count; i++) {
        uint64_t start = recipe->runs[i].start;
        while (i + 1 < recipe->count && recipe->runs[i + 1].start == recipe->runs[i].end)
            i++;
        struct msg_range range = {start - recipe->start, recipe->runs[i].end - recipe->start};
        buffer_add(out, &range, sizeof range);
    }
}
