#include "services/transfer/receiver/old_file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/os/stat.h"
#include "lib/os/storage.h"
#include "services/transfer/delta/search.h"
#include "services/transfer/disk/read_ahead.h"
#include "services/transfer/disk/source.h"

/* Longer than a tick of the clock that dates files, on the file systems that can clone. */
#define SETTLED_NS 20000000

struct old_file {
    atomic_uint holders;
    struct basis basis;
    struct old_file_use use;
    struct search search;
    struct read_ahead *ahead;
    bool clones;
    struct digest fingerprint; /* when it was opened */

    pthread_mutex_t lock; /* guards the rest */
    struct recipe *recipes;
    size_t recipe_count;
};

static _Atomic size_t all_recipes;

static bool read_old(void *context, uint8_t *out, uint64_t offset, size_t size, bool once)
{
    const struct old_file *old = context;
    bool forget = once && old->use.huge_job && !storage_is_cached(old->basis.fd, offset, size);
    bool ok = file_read_at(old->basis.fd, out, size, offset) == (ssize_t)size;
    if (forget)
        storage_forget(old->basis.fd, offset, size);
    return ok;
}

/* A clone is not read again, so any write since the bytes were checked must show in the times. */
static bool shows_every_change(int fd, const struct stat *status)
{
    struct disk_traits traits = disk_traits(fd);
    struct timespec now, changed = stat_changed(status);
    clock_gettime(CLOCK_REALTIME, &now);
    double age =
        (double)(now.tv_sec - changed.tv_sec) * 1e9 + (double)(now.tv_nsec - changed.tv_nsec);
    return traits.dates_pages && age > SETTLED_NS &&
           disk_writers(fd, traits, changed) == DISK_NO_WRITER;
}

struct old_file *old_file_new(const struct basis *basis, struct old_file_use use)
{
    struct old_file *old = memory_zeroed(sizeof *old);
    struct stat status = {0};
    bool known = fstat(basis->fd, &status) == 0;
    old->holders = 1;
    old->basis = *basis;
    old->use = use;
    old->search = (struct search){
        .read = read_old, .context = old, .old_size = basis->size, .new_size = use.new_size};
    search_init(&old->search);
    bool sparse = (uint64_t)status.st_blocks * 512 < basis->size;
    old->ahead =
        read_ahead_new(basis->fd, basis->size,
                       (sparse ? 0 : READ_AHEAD_FETCH) | (use.huge_job ? READ_AHEAD_FORGET : 0));
    old->clones = known && !use.compare && shows_every_change(basis->fd, &status);
    old->fingerprint = source_fingerprint(&status);
    pthread_mutex_init(&old->lock, NULL);
    return old;
}

struct old_file *old_file_hold(struct old_file *old)
{
    old->holders++;
    return old;
}

void old_file_release(struct old_file *old)
{
    if (atomic_fetch_sub(&old->holders, 1) > 1)
        return;
    for (struct recipe *recipe = old->recipes, *next; recipe; recipe = next) {
        next = recipe->next;
        free(recipe);
    }
    all_recipes -= old->recipe_count;
    read_ahead_finish(old->ahead);
    read_ahead_free(old->ahead);
    search_free(&old->search);
    close(old->basis.fd);
    free(old);
}

static struct recipe *take_recipe(struct old_file *old, uint64_t offset)
{
    pthread_mutex_lock(&old->lock);
    struct recipe **link = &old->recipes;
    while (*link && (*link)->start != offset)
        link = &(*link)->next;
    struct recipe *recipe = *link;
    if (recipe) {
        *link = recipe->next;
        old->recipe_count--;
        all_recipes--;
    }
    pthread_mutex_unlock(&old->lock);
    return recipe;
}

void old_file_drop_recipe(struct old_file *old, uint64_t offset)
{
    free(take_recipe(old, offset));
}

/* Takes over the recipe, and lists it in `out` if there is room to keep it. */
static void keep_recipe(struct old_file *old, struct recipe *recipe, struct buffer *out)
{
    pthread_mutex_lock(&old->lock);
    if (recipe->count && old->recipe_count < OLD_FILE_RECIPES_MAX &&
        all_recipes < OLD_FILE_ALL_RECIPES_MAX) {
        recipe_list(recipe, out);
        recipe->next = old->recipes;
        old->recipes = recipe;
        old->recipe_count++;
        all_recipes++;
    } else {
        free(recipe);
    }
    pthread_mutex_unlock(&old->lock);
}

static struct old_file_answer find(struct old_file *old, struct search_space *space,
                                   const struct msg_frame_chunk *chunk,
                                   const struct pieces *landmarks, struct buffer *out)
{
    int64_t shifts[SEARCH_SHIFTS_MAX] = {0};
    read_ahead_advance(old->ahead, chunk->offset, chunk->size);
    size_t count = old->use.compare
                       ? 1
                       : search_locate(&old->search, space, chunk->offset,
                                       landmarks->count ? landmarks->items : NULL, shifts);
    for (size_t i = 0; i < count; i++) {
        uint64_t place = chunk->offset + (uint64_t)shifts[i];
        if (basis_guess(&old->basis, chunk, place, out))
            return (struct old_file_answer){.whole = true, .in_one_run = true, .old_offset = place};
    }
    out->size = 0;
    return (struct old_file_answer){0};
}

/* Whatever neither the recipe nor the patch covers is zeros, and never what the buffer held. */
static struct old_file_answer assemble(struct old_file *old, const struct msg_frame_chunk *chunk,
                                       const struct recipe *recipe, struct blob patch,
                                       struct buffer *out)
{
    uint8_t *bytes = memset(buffer_room(out, chunk->size), 0, chunk->size);
    bool ok = true;
    for (const struct recipe_run *run = recipe->runs; ok && run < recipe->runs + recipe->count;
         run++)
        ok = read_old(old, bytes + (run->start - chunk->offset), run->start + (uint64_t)run->shift,
                      run->end - run->start, false);
    ok = ok && rounds_apply_patch(patch, bytes, chunk->size) &&
         basis_guess_assembled(&old->basis, chunk, bytes);
    out->size = ok ? chunk->size : 0;
    return (struct old_file_answer){.whole = ok};
}

static struct old_file_answer refine(struct old_file *old, struct search_space *space,
                                     const struct msg_frame_chunk *chunk, struct blob patch,
                                     const struct pieces *pieces, struct buffer *out)
{
    struct recipe *recipe = take_recipe(old, chunk->offset);
    if (!recipe)
        recipe = memory_zeroed(sizeof *recipe);
    if (recipe->end != chunk->offset + chunk->size)
        *recipe = (struct recipe){.start = chunk->offset, .end = chunk->offset + chunk->size};
    search_pieces(&old->search, space, rounds_level(chunk->kind), pieces, recipe);
    if (chunk->kind != CHUNK_PATCH && recipe_total(recipe) < chunk->size) {
        keep_recipe(old, recipe, out);
        return (struct old_file_answer){0};
    }
    struct old_file_answer answer = assemble(old, chunk, recipe, patch, out);
    free(recipe);
    return answer;
}

struct old_file_answer old_file_search(struct old_file *old, const struct msg_frame_chunk *chunk,
                                       struct blob data, struct buffer *out)
{
    struct search_space space = {0};
    struct pieces pieces = {0};
    struct old_file_answer answer = {0};
    bool patch = chunk->kind == CHUNK_PATCH;
    out->size = 0;
    if (!patch)
        rounds_decode_pieces(chunk, data, &pieces);
    if (chunk->kind == CHUNK_FIND)
        answer = find(old, &space, chunk, &pieces, out);
    else if (!old->use.compare)
        answer = refine(old, &space, chunk, patch ? data : (struct blob){0}, &pieces, out);
    pieces_free(&pieces);
    search_space_free(&space);
    return answer;
}

enum old_file_cloning old_file_clone(struct old_file *old, uint64_t old_offset, int fd,
                                     const struct msg_frame_chunk *chunk)
{
    struct stat status;
    if (!old->clones || (old_offset | chunk->offset | chunk->size) % STORAGE_CLONE_BLOCK)
        return OLD_FILE_NOT_CLONED;
    old->clones = false;
    if (!storage_clone(old->basis.fd, old_offset, fd, chunk->offset, chunk->size))
        return disk_is_unsupported(errno) || errno == EXDEV ? OLD_FILE_NOT_CLONED
                                                            : OLD_FILE_SPOILED;
    old->clones = fstat(old->basis.fd, &status) == 0 &&
                  digest_equal(source_fingerprint(&status), old->fingerprint);
    return old->clones ? OLD_FILE_CLONED : OLD_FILE_SPOILED;
}
