/* The sender's protocol against a model of the receiver, with no socket, disk or clock. */
#include "tests/unit/unit.h"

#include "proto/digest.h"
#include "services/transfer/sender/answers.h"

enum {
    CHUNK = 4096,
    FILES = 30,
    OUT_MAX = 24
};

static struct scheduler scheduler;

static uint64_t all_data(int fd, uint64_t offset, uint64_t size, bool *hole)
{
    (void)fd;
    (void)offset;
    *hole = false;
    return size;
}

static void begin(struct scheduler_options options)
{
    options.chunk_size = CHUNK;
    options.patience_ms = 1000;
    options.extent = all_data;
    scheduler_init(&scheduler, &options);
}

static struct item *add_file(const char *path, uint64_t size, struct item *parent)
{
    struct item *item = item_new(ENTRY_FILE, path, "", NULL);
    item->entry.size = size;
    item->parent = parent;
    scheduler_add(&scheduler, item);
    return item;
}

static struct request take(enum step step)
{
    struct request request;
    assert_true(scheduler_take(&scheduler, 1, &request));
    assert_int_equal(request.step, step);
    return request;
}

static void answer(struct request request, enum verdict verdict)
{
    const char *reason = verdict >= VERDICT_BUSY ? "because" : "";
    answers_take(&scheduler, &request,
                 &(struct answer){.verdict = verdict, .reason = reason, .now = 1});
}

static void tell_outcome(struct request request, const char *warning)
{
    answers_take(&scheduler, &request,
                 &(struct answer){.verdict = VERDICT_DONE, .reason = warning, .outcome = true});
}

static void assert_idle(void)
{
    assert_false(scheduler_take(&scheduler, 1, &(struct request){0}));
}

static void assert_fails_with(const char *reason)
{
    struct request note = take(STEP_NOTE);
    assert_contains(note.item->note->reason, reason);
    assert_int_equal(scheduler.tally.failed, 1);
    scheduler_free(&scheduler);
}

static struct request take_alone(void)
{
    begin((struct scheduler_options){.takes_alone = true});
    add_file("note", 100, NULL);
    scheduler_seal(&scheduler);
    struct request request = take(STEP_WHOLE);
    assert_true(request.item->alone);
    return request;
}

TEST(a_job_of_one_small_file_is_one_request)
{
    tell_outcome(take_alone(), "");
    assert_true(scheduler.finished);
    assert_int_equal(scheduler.tally.bytes_done, 100);
    assert_idle();
    scheduler_free(&scheduler);
}

TEST(a_file_that_went_alone_and_is_not_wanted_goes_on_as_after_an_offer)
{
    answer(take_alone(), VERDICT_SAME);
    assert_int_equal(scheduler.tally.skipped, 1);
    assert_false(scheduler.finished);
    take(STEP_FINISH);
    scheduler_free(&scheduler);

    answer(take_alone(), VERDICT_COMPARE);
    assert_false(take(STEP_COMPARE).item->alone);
    scheduler_free(&scheduler);
}

TEST(a_file_goes_alone_only_once)
{
    struct request request = take_alone();
    answers_put_back(&scheduler, &request);
    answer(take(STEP_OFFER), VERDICT_WANT);
    assert_false((request = take(STEP_WHOLE)).item->alone);
    answer(request, VERDICT_DONE);
    take(STEP_FINISH);
    scheduler_free(&scheduler);
}

TEST(a_warning_about_a_file_that_went_alone_is_told_before_the_finish)
{
    tell_outcome(take_alone(), "mind");
    answer(take(STEP_NOTE), VERDICT_DONE);
    assert_false(scheduler.finished);
    take(STEP_FINISH);
    scheduler_free(&scheduler);
}

static struct request open_alone(void)
{
    begin((struct scheduler_options){.takes_alone = true});
    add_file("film", CHUNK + 1, NULL);
    scheduler_seal(&scheduler);
    struct request request = take(STEP_OPEN);
    assert_true(request.item->alone);
    assert_false(scheduler.awaits_alone);
    return request;
}

static struct request end_alone(void)
{
    answer(open_alone(), VERDICT_DONE);
    answer(take(STEP_CHUNK), VERDICT_DONE);
    answer(take(STEP_CHUNK), VERDICT_DONE);
    struct request request = take(STEP_END);
    assert_true(request.item->alone);
    return request;
}

TEST(a_job_of_one_large_file_has_no_offer_and_no_finish)
{
    tell_outcome(end_alone(), "");
    assert_true(scheduler.finished);
    assert_int_equal(scheduler.tally.bytes_done, CHUNK + 1);
    assert_idle();
    scheduler_free(&scheduler);
}

TEST(a_large_file_that_was_opened_alone_and_is_not_wanted_gives_up_its_slot)
{
    answer(open_alone(), VERDICT_COMPARE);
    assert_int_equal(scheduler.chunks.open, 0);
    const struct item *item = take(STEP_OPEN).item;
    assert_true(item->file->compare);
    assert_false(item->alone);
    scheduler_free(&scheduler);

    answer(open_alone(), VERDICT_FAILED);
    assert_fails_with("because");
}

TEST(a_large_file_is_offered_if_its_opening_alone_is_lost)
{
    struct request request = open_alone();
    answers_put_back(&scheduler, &request);
    answer(take(STEP_OFFER), VERDICT_WANT);
    assert_false(take(STEP_OPEN).item->alone);
    scheduler_free(&scheduler);
}

/* Its receiver takes no second file, so an opening that is lost must come again with its id. */
TEST(a_file_for_a_pipe_does_not_go_alone)
{
    begin((struct scheduler_options){.takes_alone = true, .to_pipe = true});
    add_file("film", 100, NULL);
    scheduler_seal(&scheduler);
    take(STEP_OFFER);
    scheduler_free(&scheduler);
}

TEST(only_an_outcome_finishes_a_job_of_one_file)
{
    struct request request = end_alone();
    answers_put_back(&scheduler, &request);
    /* The receiver may have finished, and will then say so to the next stream. */
    assert_true(scheduler.awaits_alone);
    answer(take(STEP_END), VERDICT_DONE);
    assert_false(scheduler.finished);
    take(STEP_FINISH);
    scheduler_free(&scheduler);
}

struct model {
    uint64_t size;
    struct ranges have;
    struct digest digest;
    bool named;
};

static enum verdict receive(struct model *files, struct request *request, uint64_t *seed)
{
    const struct item *item = request->item;
    if (item->entry.type == ENTRY_FOLDER || request->step == STEP_FINISH) {
        for (size_t i = 0; i < FILES; i++)
            assert_true(files[i].named);
        return VERDICT_DONE;
    }
    struct model *file = &files[item->entry.path[2] - 'A'];
    uint64_t start = request->offset, end = start + request->size;
    if (request->step == STEP_OFFER)
        return file->named ? VERDICT_SAME : VERDICT_WANT;
    if (request->step == STEP_CHUNK) {
        request->digest = digest_of(&start, sizeof start);
        if (unit_random(seed, 50) == 0)
            return VERDICT_CORRUPT;
        if (!ranges_overlap(&file->have, start, end))
            digest_add_chunk(&file->digest, start, request->size, request->digest);
        assert_true(end <= file->size && ranges_add(&file->have, start, end));
    } else if (request->step == STEP_END) {
        assert_int_equal(ranges_prefix(&file->have), file->size);
        assert_true(digest_equal(file->digest, item->file->digest));
    }
    file->named = file->named || request->step == STEP_END || request->step == STEP_WHOLE;
    return VERDICT_DONE;
}

/* Requests are answered in any order, and lost on the way out or on the way back. */
static uint64_t run_lossy(struct model *files, uint64_t *seed)
{
    struct request out[OUT_MAX];
    size_t count = 0;
    uint64_t acknowledged = 0;
    while (!scheduler.finished) {
        while (count < OUT_MAX && scheduler_take(&scheduler, 1, &out[count]))
            count++;
        if (!count)
            fail_msg("the scheduler is stuck");
        size_t pick = unit_random(seed, (uint32_t)count), fate = unit_random(seed, 10);
        struct request request = out[pick];
        out[pick] = out[--count];
        enum verdict verdict = fate == 0 ? VERDICT_FAILED : receive(files, &request, seed);
        if (fate <= 1) {
            answers_put_back(&scheduler, &request);
            continue;
        }
        acknowledged += request.step == STEP_CHUNK && verdict == VERDICT_DONE ? request.size : 0;
        answer(request, verdict);
    }
    return acknowledged;
}

TEST(everything_arrives_once_whatever_is_lost)
{
    for (uint64_t round = 0; round < 100; round++) {
        uint64_t seed = round, bytes = 0, chunked = 0;
        struct model files[FILES] = {0};
        begin((struct scheduler_options){0});
        struct item *folder = item_new(ENTRY_FOLDER, "d", "", NULL);
        for (size_t i = 0; i < FILES; i++) {
            files[i].size = unit_random(&seed, i % 2 ? CHUNK : 40 * CHUNK);
            add_file((char[]){'d', '/', (char)('A' + i), 0}, files[i].size, folder);
            bytes += files[i].size;
            chunked += files[i].size > CHUNK ? files[i].size : 0;
        }
        scheduler_add(&scheduler, folder);
        scheduler_seal(&scheduler);
        assert_int_equal(run_lossy(files, &seed), chunked);
        struct msg_tally tally = scheduler.tally;
        assert_true(tally.files == FILES && tally.files_done == FILES && tally.bytes == bytes &&
                    tally.bytes_done == bytes && !tally.skipped && !tally.failed);
        scheduler_free(&scheduler);
        for (size_t i = 0; i < FILES; i++)
            ranges_free(&files[i].have);
    }
}

TEST(a_resumed_file_sends_only_its_gaps)
{
    begin((struct scheduler_options){0});
    add_file("f", (uint64_t)4 * CHUNK, NULL);
    answer(take(STEP_OFFER), VERDICT_WANT);
    struct request open = take(STEP_OPEN);
    struct msg_range have[] = {{0, CHUNK + 100}, {(uint64_t)2 * CHUNK, (uint64_t)4 * CHUNK}};
    answers_take(
        &scheduler, &open,
        &(struct answer){
            .verdict = VERDICT_DONE, .reason = "", .have = have, .have_count = 2, .now = 1});
    struct request chunk = take(STEP_CHUNK);
    assert_true(chunk.offset == CHUNK + 100 && chunk.size == CHUNK - 100);
    assert_idle();
    answer(chunk, VERDICT_DONE);
    take(STEP_END);
    scheduler_free(&scheduler);
}

TEST(a_chunk_that_the_old_file_lacks_is_sent_as_data)
{
    begin((struct scheduler_options){.overwrite = true});
    add_file("f", (uint64_t)2 * CHUNK, NULL);
    answer(take(STEP_OFFER), VERDICT_REPLACE);
    answer(take(STEP_OPEN), VERDICT_DONE);
    struct request first = take(STEP_CHUNK), second = take(STEP_CHUNK);
    assert_true(first.kind == CHUNK_MATCH && second.kind == CHUNK_MATCH);
    answer(first, VERDICT_DONE);
    answer(second, VERDICT_WANT);
    struct request again = take(STEP_CHUNK);
    assert_true(again.kind == CHUNK_DATA && again.offset == CHUNK);
    scheduler_free(&scheduler);
}

TEST(a_comparison_stops_at_the_first_difference)
{
    begin((struct scheduler_options){0});
    add_file("f", (uint64_t)100 * CHUNK, NULL);
    answer(take(STEP_OFFER), VERDICT_COMPARE);
    answer(take(STEP_OPEN), VERDICT_DONE);
    answer(take(STEP_CHUNK), VERDICT_WANT);
    answer(take(STEP_END), VERDICT_DONE);
    assert_fails_with("--overwrite");
}

TEST(a_source_that_keeps_changing_fails)
{
    begin((struct scheduler_options){0});
    add_file("f", 10, NULL);
    for (int i = 0; i <= SCHEDULER_RESTARTS_MAX; i++) {
        answer(take(STEP_OFFER), VERDICT_WANT);
        answer(take(STEP_WHOLE), VERDICT_CHANGED);
    }
    assert_fails_with("because");
}

TEST(a_busy_destination_is_asked_again_later_but_not_for_ever)
{
    struct request request;
    begin((struct scheduler_options){0});
    add_file("f", 10, NULL);
    answer(take(STEP_OFFER), VERDICT_BUSY);
    assert_idle();
    assert_true(scheduler_take(&scheduler, 1 + SCHEDULER_BUSY_MS, &request));
    answers_take(&scheduler, &request,
                 &(struct answer){.verdict = VERDICT_BUSY, .reason = "in use", .now = 5000});
    assert_fails_with("in use");
}

TEST(a_pipe_runs_only_a_window_ahead_of_its_oldest_chunk)
{
    begin((struct scheduler_options){.to_pipe = true});
    add_file("f", (uint64_t)2 * LIMIT_PIPE_WINDOW, NULL);
    answer(take(STEP_OFFER), VERDICT_WANT);
    answer(take(STEP_OPEN), VERDICT_DONE);
    struct request oldest = take(STEP_CHUNK);
    for (size_t i = 1; i < LIMIT_PIPE_WINDOW / CHUNK; i++)
        answer(take(STEP_CHUNK), VERDICT_DONE);
    assert_idle();
    answer(oldest, VERDICT_DONE);
    assert_int_equal(take(STEP_CHUNK).offset, LIMIT_PIPE_WINDOW);
    scheduler_free(&scheduler);
}

static struct item *new_folder(const char *path, uint64_t mode, struct item *parent)
{
    struct item *folder = item_new(ENTRY_FOLDER, path, "", NULL);
    folder->entry.mode = mode;
    folder->parent = parent;
    return folder;
}

TEST(small_files_go_unasked_only_beneath_a_folder_that_was_made)
{
    begin((struct scheduler_options){0});
    struct item *top = new_folder("t", 0755, NULL), *made = new_folder("t/m", 0755, top);
    struct item *inner = new_folder("t/m/i", 0755, made);
    add_file("t/m/first", 1, made);
    struct request first = take(STEP_OFFER);
    answers_take(&scheduler, &first,
                 &(struct answer){.verdict = VERDICT_WANT, .reason = "", .now = 1, .made = 2});
    assert_true(take(STEP_WHOLE).item->fresh);
    add_file("t/beside", 1, top);
    take(STEP_OFFER);
    add_file("t/m/large", CHUNK + 1, made);
    take(STEP_OFFER);
    add_file("t/m/i/taken", 1, inner);
    answer(take(STEP_WHOLE), VERDICT_CHANGED);
    answer(take(STEP_OFFER), VERDICT_WANT);
    assert_false(take(STEP_WHOLE).item->fresh);
    scheduler_add(&scheduler, inner);
    scheduler_add(&scheduler, made);
    scheduler_add(&scheduler, top);
    scheduler_free(&scheduler);
}

/* Sends a/b/c/f, and returns how many of its folders then leave without waiting for an answer. */
static size_t folders_at_once(uint64_t mode_of_a, enum verdict of_file)
{
    begin((struct scheduler_options){0});
    struct item *a = new_folder("a", mode_of_a, NULL), *b = new_folder("a/b", 0755, a);
    struct item *c = new_folder("a/b/c", 0755, b);
    add_file("a/b/c/f", 1, c);
    scheduler_add(&scheduler, c);
    scheduler_add(&scheduler, b);
    scheduler_add(&scheduler, a);
    struct request request = take(STEP_OFFER);
    assert_idle();
    answer(request, of_file);
    size_t count = 0;
    while (scheduler_take(&scheduler, 1, &request))
        count += request.item->entry.type == ENTRY_FOLDER;
    scheduler_free(&scheduler);
    return count;
}

TEST(nested_folders_leave_together_unless_one_could_disturb_another)
{
    assert_int_equal(folders_at_once(0555, VERDICT_SAME), 3);
    assert_int_equal(folders_at_once(0300, VERDICT_SAME), 1);
    assert_int_equal(folders_at_once(0755, VERDICT_FAILED), 1);
}

static void add_name(struct link_group *group, enum entry_type type, const char *path)
{
    struct item *item = item_new(type, path, "", NULL);
    item->group = group;
    scheduler_add(&scheduler, item);
}

static struct request take_leader(const char *path)
{
    struct request offer = take(STEP_OFFER);
    assert_int_equal(offer.item->entry.type, ENTRY_FILE);
    assert_string_equal(offer.item->entry.path, path);
    return offer;
}

TEST(the_names_of_a_file_stay_linked_when_the_first_ones_fail)
{
    struct link_group group = {0};
    begin((struct scheduler_options){0});
    add_name(&group, ENTRY_FILE, "a");
    answer(take_leader("a"), VERDICT_FAILED);
    answer(take(STEP_NOTE), VERDICT_DONE);
    for (const char *const *name = (const char *const[]){"b", "c", "d", "e", NULL}; *name; name++)
        add_name(&group, ENTRY_HARDLINK, *name);
    answer(take_leader("b"), VERDICT_FAILED);
    answer(take(STEP_NOTE), VERDICT_DONE);
    answer(take_leader("e"), VERDICT_WANT);
    struct request whole = take(STEP_WHOLE);
    assert_idle();
    answer(whole, VERDICT_DONE);
    for (int i = 0; i < 2; i++) {
        struct request link = take(STEP_OFFER);
        assert_int_equal(link.item->entry.type, ENTRY_HARDLINK);
        assert_string_equal(link.item->entry.target, "e");
    }
    assert_idle();
    scheduler_free(&scheduler);
}

TEST(a_folder_that_cannot_be_made_gives_one_error)
{
    begin((struct scheduler_options){0});
    struct item *folder = item_new(ENTRY_FOLDER, "d", "", NULL);
    add_file("d/a", 1, folder);
    add_file("d/b", 1, folder);
    scheduler_add(&scheduler, folder);
    struct answer refusal = {
        .verdict = VERDICT_FAILED, .reason = "no", .cause = CAUSE_PERMISSION, .blocked = 2};
    size_t notes = 0;
    for (struct request request; scheduler_take(&scheduler, 1, &request);) {
        if (request.step != STEP_NOTE) {
            answers_take(&scheduler, &request, &refusal);
            continue;
        }
        assert_string_equal(request.item->note->path, "d");
        assert_int_equal(request.item->note->cause, CAUSE_PERMISSION);
        assert_true(request.item->note->at_destination);
        notes++;
    }
    assert_int_equal(notes, 1);
    assert_int_equal(scheduler.tally.failed, 2);
    scheduler_free(&scheduler);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(everything_arrives_once_whatever_is_lost),
        cmocka_unit_test(a_resumed_file_sends_only_its_gaps),
        cmocka_unit_test(a_chunk_that_the_old_file_lacks_is_sent_as_data),
        cmocka_unit_test(a_comparison_stops_at_the_first_difference),
        cmocka_unit_test(a_source_that_keeps_changing_fails),
        cmocka_unit_test(a_busy_destination_is_asked_again_later_but_not_for_ever),
        cmocka_unit_test(a_pipe_runs_only_a_window_ahead_of_its_oldest_chunk),
        cmocka_unit_test(small_files_go_unasked_only_beneath_a_folder_that_was_made),
        cmocka_unit_test(nested_folders_leave_together_unless_one_could_disturb_another),
        cmocka_unit_test(the_names_of_a_file_stay_linked_when_the_first_ones_fail),
        cmocka_unit_test(a_folder_that_cannot_be_made_gives_one_error),
        cmocka_unit_test(a_job_of_one_small_file_is_one_request),
        cmocka_unit_test(a_file_that_went_alone_and_is_not_wanted_goes_on_as_after_an_offer),
        cmocka_unit_test(a_file_goes_alone_only_once),
        cmocka_unit_test(a_warning_about_a_file_that_went_alone_is_told_before_the_finish),
        cmocka_unit_test(a_job_of_one_large_file_has_no_offer_and_no_finish),
        cmocka_unit_test(a_large_file_that_was_opened_alone_and_is_not_wanted_gives_up_its_slot),
        cmocka_unit_test(a_large_file_is_offered_if_its_opening_alone_is_lost),
        cmocka_unit_test(a_file_for_a_pipe_does_not_go_alone),
        cmocka_unit_test(only_an_outcome_finishes_a_job_of_one_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
