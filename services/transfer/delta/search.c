#include "services/transfer/delta/search.h"

#include "lib/base/clock.h"
#include "lib/os/thread.h"

/* How far from where it is expected a piece is looked for. */
#define LANDMARK_REACH ((uint64_t)128 << 10)
#define COARSE_REACH ((uint64_t)64 << 10)
#define FINE_REACH ((uint64_t)16 << 10)
#define LOOKS_MAX 64 /* for one list of pieces */

/* Cutting is some 256 times as fast as a slow wire, so each byte that is not found pays for that
 * many to be indexed. A small edit, which leaves less than INDEX_LOSS_MIN, pays nothing. */
#define INDEX_RATIO 256
#define INDEX_LOSS_MIN ((uint64_t)48 << 10)
#define INDEX_STEP ((uint64_t)2 << 20)
#define INDEX_MS_MAX 1500 /* for one list, in case the disk is slow */
/* One landmark may have been edited. So many in a row have moved far, or are new. */
#define LOST_LANDMARKS_MIN 3

void search_init(struct search *search)
{
    pthread_mutex_init(&search->lock, NULL);
    thread_cond_init(&search->indexed);
}

void search_free(struct search *search)
{
    piece_index_free(&search->index);
    pthread_cond_destroy(&search->indexed);
    pthread_mutex_destroy(&search->lock);
}

void search_space_free(struct search_space *space)
{
    buffer_free(&space->bytes);
    pieces_free(&space->old);
}

static uint64_t distance(uint64_t a, uint64_t b)
{
    return a > b ? a - b : b - a;
}

static size_t hint_count(const struct search *search)
{
    return search->hints_made < SEARCH_HINTS ? search->hints_made : SEARCH_HINTS;
}

static void add_hint(struct search *search, uint64_t offset, int64_t shift)
{
    pthread_mutex_lock(&search->lock);
    size_t i = 0;
    while (i < hint_count(search) && search->hints[i].shift != shift)
        i++;
    if (i == hint_count(search))
        i = search->hints_made++ % SEARCH_HINTS;
    search->hints[i] = (struct search_hint){offset, shift};
    pthread_mutex_unlock(&search->lock);
}

/* Unless one that is within `near` of it is there already. */
static void add_shift(int64_t *shifts, size_t *count, int64_t shift, uint64_t near)
{
    for (size_t i = 0; i < *count; i++) {
        if ((uint64_t)shifts[i] - (uint64_t)shift + near <= 2 * near)
            return;
    }
    if (*count < SEARCH_SHIFTS_MAX)
        shifts[(*count)++] = shift;
}

/* Those of the two nearest hints; no shift; and the one that the file's end has. */
static void add_likely_shifts(struct search *search, uint64_t offset, uint64_t near,
                              int64_t *shifts, size_t *count)
{
    const struct search_hint *first = NULL, *second = NULL;
    pthread_mutex_lock(&search->lock);
    for (size_t i = 0; i < hint_count(search); i++) {
        const struct search_hint *hint = &search->hints[i];
        if (!first || distance(hint->offset, offset) < distance(first->offset, offset)) {
            second = first;
            first = hint;
        } else if (!second || distance(hint->offset, offset) < distance(second->offset, offset)) {
            second = hint;
        }
    }
    if (first)
        add_shift(shifts, count, first->shift, near);
    if (second)
        add_shift(shifts, count, second->shift, near);
    pthread_mutex_unlock(&search->lock);
    add_shift(shifts, count, 0, near);
    add_shift(shifts, count, (int64_t)(search->old_size - search->new_size), near);
}

static bool read_old(struct search *search, struct search_space *space, uint64_t offset,
                     size_t size, bool once)
{
    return offset <= search->old_size && size <= search->old_size - offset &&
           search->read(search->context, buffer_room(&space->bytes, size), offset, size, once);
}

/* Cuts the old file within `reach` of `size` bytes at `place`, which may lie before its start. */
static void cut_around(struct search *search, struct search_space *space, enum piece_level level,
                       uint64_t place, uint64_t size, uint64_t reach, bool once)
{
    uint64_t start = place - reach, end = place + size + reach;
    start = start > INT64_MAX ? 0 : start;
    space->old.count = 0;
    if (end > INT64_MAX || start >= search->old_size)
        return;
    end = end < search->old_size ? end : search->old_size;
    if (end - start <= size + 2 * reach && read_old(search, space, start, end - start, once))
        pieces_cut(level,
                   (struct excerpt){space->bytes.data, start, end - start, end == search->old_size},
                   SIZE_MAX, &space->old);
}

/* Of equal pieces, the nearest to where it is expected keeps the runs of a recipe few. */
static const struct piece *find_equal(const struct pieces *old, struct piece piece, int64_t shift)
{
    const struct piece *best = NULL;
    uint64_t place = piece.offset + (uint64_t)shift;
    for (size_t i = 0; i < old->count; i++) {
        const struct piece *other = &old->items[i];
        if (other->hash == piece.hash && other->size == piece.size &&
            (!best || distance(other->offset, place) < distance(best->offset, place)))
            best = other;
    }
    return best;
}

static bool find_indexed(struct search *search, struct piece piece, uint64_t *offset)
{
    pthread_mutex_lock(&search->lock);
    bool found = piece_index_find(&search->index, piece, offset);
    pthread_mutex_unlock(&search->lock);
    return found;
}

/* With the lock held, which it lets go of meanwhile. */
static void index_step(struct search *search, struct search_space *space)
{
    uint64_t start = search->claimed;
    search->claimed += INDEX_STEP;
    search->indexers++;
    pthread_mutex_unlock(&search->lock);
    cut_around(search, space, PIECES_COARSE, start, INDEX_STEP, PIECES_MARGIN, true);
    pthread_mutex_lock(&search->lock);
    for (size_t i = 0; i < space->old.count; i++)
        piece_index_add(&search->index, space->old.items[i]);
    if (!--search->indexers)
        pthread_cond_broadcast(&search->indexed);
}

/* The streams that miss something build the index together, each a step at a time. */
static void grow_index(struct search *search, struct search_space *space, uint64_t size)
{
    int64_t deadline = clock_ms() + INDEX_MS_MAX;
    pthread_mutex_lock(&search->lock);
    if (search->index.slots || piece_index_begin(&search->index, search->old_size)) {
        for (uint64_t done = 0;
             done < size && search->claimed < search->old_size && clock_ms() < deadline;
             done += INDEX_STEP)
            index_step(search, space);
        if (search->claimed >= search->old_size && search->indexers)
            thread_cond_wait_ms(&search->indexed, &search->lock, INDEX_MS_MAX);
    }
    pthread_mutex_unlock(&search->lock);
}

static bool find_landmark(struct search *search, struct search_space *space, struct piece landmark,
                          int64_t shift, uint64_t *offset)
{
    cut_around(search, space, PIECES_COARSE, landmark.offset + (uint64_t)shift, landmark.size,
               LANDMARK_REACH, false);
    const struct piece *equal = find_equal(&space->old, landmark, shift);
    if (equal)
        *offset = equal->offset;
    if (equal || find_indexed(search, landmark, offset))
        return true;
    if (++search->lost_landmarks < LOST_LANDMARKS_MIN)
        return false;
    grow_index(search, space, (uint64_t)LIMIT_CHUNK * INDEX_RATIO);
    return find_indexed(search, landmark, offset);
}

size_t search_locate(struct search *search, struct search_space *space, uint64_t offset,
                     const struct piece *landmark, int64_t shifts[SEARCH_SHIFTS_MAX])
{
    size_t count = 0, kept = 0;
    add_likely_shifts(search, offset, 0, shifts, &count);
    if (!landmark)
        return count;
    int64_t likeliest = shifts[0];
    for (size_t i = 0; i < count; i++) {
        if (read_old(search, space, landmark->offset + (uint64_t)shifts[i], landmark->size,
                     false) &&
            pieces_hash(PIECES_COARSE, space->bytes.data, landmark->size) == landmark->hash)
            shifts[kept++] = shifts[i];
    }
    uint64_t found;
    if (!kept && find_landmark(search, space, *landmark, likeliest, &found))
        shifts[kept++] = (int64_t)(found - landmark->offset);
    if (kept) {
        search->lost_landmarks = 0;
        add_hint(search, offset, shifts[0]);
    }
    return kept;
}

/* One list of pieces, while it is searched for. */
struct query {
    struct search *search;
    struct search_space *space;
    enum piece_level level;
    const struct pieces *pieces;
    struct recipe *recipe;
    unsigned looks;
};

/* For the pieces from `first` up to `past`, which lie side by side. False if some are left. */
static bool look_at_shift(struct query *query, const struct piece *first, const struct piece *past,
                          int64_t shift, uint64_t reach)
{
    bool all = true;
    query->looks++;
    cut_around(query->search, query->space, query->level, first->offset + (uint64_t)shift,
               pieces_end(past[-1]) - first->offset, reach, false);
    for (const struct piece *piece = first; piece < past; piece++) {
        const struct piece *equal = find_equal(&query->space->old, *piece, shift);
        if (equal) {
            recipe_add(query->recipe, *piece, equal->offset);
            shift = (int64_t)(equal->offset - piece->offset);
        }
        all = all && recipe_has(query->recipe, *piece);
    }
    return all;
}

/* Beside a run that is found, only the shifts of the runs on either side are tried. */
static void look_for_stretch(struct query *query, const struct piece *first,
                             const struct piece *past)
{
    const struct recipe *recipe = query->recipe;
    uint64_t reach = query->level == PIECES_FINE ? FINE_REACH : COARSE_REACH;
    int64_t shifts[SEARCH_SHIFTS_MAX];
    size_t count = 0, after = recipe_after(recipe, pieces_end(*first));
    if (after)
        add_shift(shifts, &count, recipe->runs[after - 1].shift, reach / 4);
    if (after < recipe->count)
        add_shift(shifts, &count, recipe->runs[after].shift, reach / 4);
    if (!count)
        add_likely_shifts(query->search, first->offset, reach / 4, shifts, &count);
    for (size_t i = 0; i < count && query->looks < LOOKS_MAX; i++) {
        if (look_at_shift(query, first, past, shifts[i], reach))
            return;
    }
}

/* Missing pieces that lie side by side are looked for together. */
static void look_nearby(struct query *query)
{
    const struct piece *piece = query->pieces->items, *end = piece + query->pieces->count;
    while (piece < end) {
        const struct piece *first = piece++;
        if (recipe_has(query->recipe, *first))
            continue;
        while (piece < end && piece->offset - pieces_end(piece[-1]) < PIECES_SIZE_MIN &&
               !recipe_has(query->recipe, *piece))
            piece++;
        look_for_stretch(query, first, piece);
    }
}

static bool look_in_index(struct query *query)
{
    bool any = false;
    for (size_t i = 0; i < query->pieces->count; i++) {
        struct piece piece = query->pieces->items[i];
        uint64_t offset;
        if (!recipe_has(query->recipe, piece) && find_indexed(query->search, piece, &offset)) {
            recipe_add(query->recipe, piece, offset);
            any = true;
        }
    }
    return any;
}

void search_pieces(struct search *search, struct search_space *space, enum piece_level level,
                   const struct pieces *pieces, struct recipe *recipe)
{
    struct query query = {search, space, level, pieces, recipe, 0};
    if (!pieces->count)
        return;
    look_nearby(&query);
    if (level == PIECES_FINE)
        return;
    uint64_t lost = recipe->end - recipe->start - recipe_total(recipe);
    if (lost >= INDEX_LOSS_MIN || lost * INDEX_RATIO >= search->old_size)
        grow_index(search, space, lost * INDEX_RATIO);
    /* The index may hold only a sample, whose neighbours are found from it. */
    if (look_in_index(&query))
        look_nearby(&query);
    if (recipe->count)
        add_hint(search, recipe->end, recipe->runs[recipe->count - 1].shift);
}
