/* What the receiver decides for each request, on a real folder and with no stream. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "proto/digest.h"
#include "services/transfer/disk/journal.h"
#include "services/transfer/receiver/commit.h"
#include "services/transfer/receiver/offer.h"
#include "services/transfer/receiver/receiver.h"
#include "services/transfer/receiver/small_file.h"

#define TIME 1000000000
#define CHUNK 4096
#define CHUNKS 4

static struct {
    char folder[64];
    struct home home;
    struct context ctx;
    struct job *job;
    struct receiver *receiver;
    struct recv_state state;
    struct msg_frame_reply reply;
    struct digest sum; /* of the chunks since the last open */
    uint64_t id;
    int root;
} the;

static uint8_t film[CHUNKS * CHUNK];

static void begin_job(struct msg_job_request request)
{
    struct error error;
    struct config *config = config_parse(&the.home, "", 0, &error);
    request.action = "get";
    request.peer = "nas";
    the.job = job_new(&the.ctx, config, &request, &error);
    config_release(config);
    the.receiver = receiver_new(the.job, dup(the.root), the.home.inbox, NULL, &error);
    assert_non_null(the.receiver);
    the.state = (struct recv_state){.dest = &the.receiver->dest, .replies = reply_queue_new(-1)};
    TAILQ_INIT(&the.state.commits);
    destination_init_folder(the.state.dest, &the.state.folder);
    folder_init(&the.state.link_folder, the.state.dest->root);
}

static void end_job(void)
{
    reply_queue_close(the.state.replies);
    buffer_free(&the.state.scratch);
    folder_free(&the.state.folder);
    folder_free(&the.state.link_folder);
    receiver_free(the.receiver);
    job_release(the.job);
}

static void next_job(struct msg_job_request request)
{
    end_job();
    begin_job(request);
}

static int set_up(void **state)
{
    (void)state;
    struct error error;
    strcpy(the.folder, "/tmp/fourwire-receiver-XXXXXX");
    assert_true(mkdtemp(the.folder) && home_find(&the.home, the.folder, &error) &&
                file_make_folders(the.home.inbox, 0700, &error) &&
                file_make_folders(journal_folder(&the.home).path, 0700, &error));
    the.ctx.home = &the.home;
    the.root = open(the.home.inbox, O_RDONLY | O_DIRECTORY);
    for (size_t i = 0; i < sizeof film; i++)
        film[i] = (uint8_t)(i % 251 + 1);
    begin_job((struct msg_job_request){0});
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    end_job();
    close(the.root);
    char *command = memory_format("rm -rf %s", the.folder);
    int status = system(command);
    free(command);
    return status;
}

static struct msg_entry file_entry(const char *path, size_t size)
{
    return (struct msg_entry){
        .path = path, .size = size, .mode = 0640, .mtime = TIME, .target = ""};
}

static void plant(const char *path, const void *bytes, size_t size)
{
    int fd = openat(the.root, path, O_WRONLY | O_CREAT | O_TRUNC, 0640);
    assert_true(file_write_all(fd, bytes, size));
    assert_int_equal(futimens(fd, (struct timespec[]){{TIME, 0}, {TIME, 0}}), 0);
    close(fd);
}

static bool holds(const char *path, const void *bytes, size_t size)
{
    uint8_t found[sizeof film + 1];
    int fd = openat(the.root, path, O_RDONLY);
    ssize_t got = fd < 0 ? -1 : file_read_at(fd, found, sizeof found, 0);
    if (fd >= 0)
        close(fd);
    return got == (ssize_t)size && memcmp(found, bytes, size) == 0;
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(fstatat(the.root, path, &status, AT_SYMLINK_NOFOLLOW), 0);
    return status;
}

static enum verdict offer(struct msg_entry entry, const char *contents)
{
    struct msg_frame_offer frame = {.entry = entry, .has_digest = contents != NULL};
    if (contents)
        frame.digest = digest_of(contents, strlen(contents));
    return offer_answer(&the.state, &frame);
}

static enum verdict whole(struct msg_entry entry, const char *contents, bool replace)
{
    struct blob data = {(const uint8_t *)contents, strlen(contents)};
    struct msg_frame_whole frame = {.id = ++the.id,
                                    .entry = entry,
                                    .replace = replace,
                                    .digest = digest_of(data.data, data.size)};
    return small_file_receive(&the.state, &frame, data);
}

static enum verdict open_film(struct msg_frame_open frame)
{
    frame.id = ++the.id;
    frame.entry = file_entry("film", sizeof film);
    the.sum = (struct digest){0};
    return large_file_open(the.receiver->slots, &the.state, &frame, &the.reply);
}

static enum verdict chunk(size_t number, enum chunk_kind kind)
{
    struct blob data = {film + number * CHUNK, CHUNK};
    struct msg_frame_chunk frame = {.id = the.id,
                                    .kind = kind,
                                    .offset = number * CHUNK,
                                    .size = CHUNK,
                                    .digest = digest_of(data.data, CHUNK)};
    data.size = kind == CHUNK_DATA ? CHUNK : 0;
    enum verdict verdict = large_file_chunk(the.receiver->slots, &the.state, &frame, data);
    if (verdict == VERDICT_DONE)
        digest_add_chunk(&the.sum, frame.offset, CHUNK, frame.digest);
    return verdict;
}

static enum verdict end_film(void)
{
    struct msg_frame_end frame = {
        .id = the.id, .entry = file_entry("film", sizeof film), .digest = the.sum};
    enum verdict verdict;
    while ((verdict = large_file_end(the.receiver->slots, &the.state, &frame)) == VERDICT_BUSY)
        sched_yield();
    return verdict;
}

/* Returns once all that was answered VERDICT_PENDING has its outcome. */
static void commit(void)
{
    commit_submit(&the.receiver->committer, &the.state.commits);
    while (the.receiver->committer.waiting)
        sched_yield();
}

TEST(an_offer_is_answered_by_what_is_in_its_place)
{
    static const struct {
        const char *path;
        size_t size;
        int64_t mtime;
        const char *contents;
        bool checksum;
        enum verdict plain, overwriting;
    } rows[] = {
        {"missing", 3, TIME, NULL, false, VERDICT_WANT, VERDICT_WANT},
        {"new/folder/file", 3, TIME, NULL, false, VERDICT_WANT, VERDICT_WANT},
        {"file", 3, TIME, NULL, false, VERDICT_SAME, VERDICT_SAME},
        {"file", 3, TIME, NULL, true, VERDICT_COMPARE, VERDICT_COMPARE},
        {"file", 3, TIME + 1, NULL, false, VERDICT_COMPARE, VERDICT_COMPARE},
        {"file", 3, TIME, "old", true, VERDICT_SAME, VERDICT_SAME},
        {"file", 3, TIME, "new", true, VERDICT_FAILED, VERDICT_REPLACE},
        {"file", 4, TIME, NULL, false, VERDICT_FAILED, VERDICT_REPLACE},
        {"link", 3, TIME, NULL, false, VERDICT_FAILED, VERDICT_REPLACE},
        {"folder", 3, TIME, NULL, false, VERDICT_FAILED, VERDICT_FAILED},
        {"file/inner", 3, TIME, NULL, false, VERDICT_FAILED, VERDICT_FAILED},
        {"link/inner", 3, TIME, NULL, false, VERDICT_FAILED, VERDICT_FAILED},
    };
    plant("file", "old", 3);
    assert_int_equal(mkdirat(the.root, "folder", 0700) | symlinkat("folder", the.root, "link"), 0);
    for (size_t i = 0; i < 2 * COUNT_OF(rows); i++) {
        bool overwrite = i % 2;
        struct msg_entry entry = file_entry(rows[i / 2].path, rows[i / 2].size);
        entry.mtime = rows[i / 2].mtime;
        next_job(
            (struct msg_job_request){.overwrite = overwrite, .checksum = rows[i / 2].checksum});
        assert_int_equal(offer(entry, rows[i / 2].contents),
                         overwrite ? rows[i / 2].overwriting : rows[i / 2].plain);
    }
    assert_true(holds("file", "old", 3));
}

TEST(an_equal_file_is_given_the_mode_and_time_only_with_overwrite)
{
    struct msg_entry entry = file_entry("file", 3);
    entry.mode = 0600;
    entry.mtime = TIME + 5;
    plant("file", "old", 3);
    assert_int_equal(offer(entry, "old"), VERDICT_SAME);
    assert_int_equal(status_of("file").st_mtime, TIME);
    next_job((struct msg_job_request){.overwrite = true});
    assert_int_equal(offer(entry, "old"), VERDICT_SAME);
    assert_int_equal(status_of("file").st_mtime, TIME + 5);
    assert_int_equal(status_of("file").st_mode & 07777, 0600);
}

TEST(a_small_file_is_named_only_by_its_commit)
{
    struct msg_entry entry = file_entry("file", 3);
    entry.mode = 06755;
    assert_int_equal(whole(entry, "new", false), VERDICT_PENDING);
    assert_false(holds("file", "new", 3));
    assert_int_equal(whole(entry, "two", false), VERDICT_BUSY);
    commit();
    assert_true(holds("file", "new", 3));
    assert_int_equal(status_of("file").st_mode & 07777, 0755);
}

TEST(a_peer_cannot_replace_a_file_in_a_job_without_overwrite)
{
    plant("file", "old", 3);
    assert_int_equal(whole(file_entry("file", 3), "new", true), VERDICT_PENDING);
    commit();
    assert_true(holds("file", "old", 3));
}

TEST(a_hard_link_is_made_only_to_the_file_that_it_describes)
{
    struct msg_entry entry = file_entry("second", 4);
    entry.type = ENTRY_HARDLINK;
    entry.target = "first";
    plant("first", "old", 3);
    assert_int_equal(whole(entry, "", false), VERDICT_COPY);
    entry.size = 3;
    assert_int_equal(whole(entry, "", false), VERDICT_PENDING);
    commit();
    assert_int_equal(status_of("first").st_ino, status_of("second").st_ino);
    assert_int_equal(offer(entry, NULL), VERDICT_SAME);
}

TEST(chunks_may_come_in_any_order_and_twice)
{
    assert_int_equal(open_film((struct msg_frame_open){0}), VERDICT_DONE);
    for (size_t i = CHUNKS; i--;)
        assert_int_equal(chunk(i, CHUNK_DATA), VERDICT_DONE);
    struct digest once = the.sum;
    assert_int_equal(chunk(1, CHUNK_DATA), VERDICT_DONE);
    the.sum = once;
    assert_int_equal(end_film(), VERDICT_PENDING);
    commit();
    assert_true(holds("film", film, sizeof film));
    assert_int_equal(end_film(), VERDICT_DONE);
}

TEST(a_file_with_a_gap_or_a_wrong_digest_starts_over)
{
    for (size_t count = CHUNKS - 1; count <= CHUNKS; count++) {
        assert_int_equal(open_film((struct msg_frame_open){0}), VERDICT_DONE);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(chunk(i, CHUNK_DATA), VERDICT_DONE);
        the.sum.low += count == CHUNKS;
        assert_int_equal(end_film(), VERDICT_CHANGED);
        assert_false(holds("film", film, sizeof film));
    }
}

TEST(the_old_file_supplies_only_the_chunks_that_it_has)
{
    film[CHUNK]++;
    plant("film", film, sizeof film);
    film[CHUNK]--;
    next_job((struct msg_job_request){.overwrite = true});
    assert_int_equal(open_film((struct msg_frame_open){.replace = true}), VERDICT_DONE);
    for (size_t i = 0; i < CHUNKS; i++)
        assert_int_equal(chunk(i, CHUNK_MATCH), i == 1 ? VERDICT_WANT : VERDICT_DONE);
    assert_int_equal(chunk(1, CHUNK_DATA), VERDICT_DONE);
    assert_int_equal(end_film(), VERDICT_PENDING);
    commit();
    assert_true(holds("film", film, sizeof film));
}

static void interrupt_film_halfway(void)
{
    assert_int_equal(open_film((struct msg_frame_open){.source = {1, 2}}), VERDICT_DONE);
    for (size_t i = 0; i < CHUNKS / 2; i++)
        assert_int_equal(chunk(i, CHUNK_DATA), VERDICT_DONE);
    next_job((struct msg_job_request){0});
}

TEST(a_partial_file_is_resumed_only_for_the_same_source)
{
    interrupt_film_halfway();
    assert_int_equal(open_film((struct msg_frame_open){.source = {3, 4}}), VERDICT_DONE);
    assert_int_equal(the.reply.have.count, 0);
    interrupt_film_halfway();
    assert_int_equal(open_film((struct msg_frame_open){.source = {1, 2}}), VERDICT_DONE);
    assert_int_equal(the.reply.have.count, 1);
    assert_int_equal(the.reply.have.items[0].end, sizeof film / 2);
    for (size_t i = CHUNKS / 2; i < CHUNKS; i++)
        assert_int_equal(chunk(i, CHUNK_DATA), VERDICT_DONE);
    assert_int_equal(end_film(), VERDICT_PENDING);
    commit();
    assert_true(holds("film", film, sizeof film));
}

TEST(a_damaged_chunk_of_a_partial_file_is_asked_for_again)
{
    interrupt_film_halfway();
    int fd = openat(the.root, path_temporary("film").name, O_WRONLY);
    assert_int_equal(pwrite(fd, "", 1, 7), 1);
    close(fd);
    assert_int_equal(open_film((struct msg_frame_open){.source = {1, 2}}), VERDICT_DONE);
    for (size_t i = CHUNKS / 2; i < CHUNKS; i++)
        assert_int_equal(chunk(i, CHUNK_DATA), VERDICT_DONE);
    assert_int_equal(end_film(), VERDICT_CHANGED);
    assert_int_equal(open_film((struct msg_frame_open){.source = {1, 2}}), VERDICT_DONE);
    assert_int_equal(the.reply.have.count, 1);
    assert_int_equal(the.reply.have.items[0].start, CHUNK);
    assert_int_equal(chunk(0, CHUNK_DATA), VERDICT_DONE);
    assert_int_equal(end_film(), VERDICT_PENDING);
    commit();
    assert_true(holds("film", film, sizeof film));
}

/* As the first release wrote them. */
TEST(a_journal_with_no_digests_is_checked_by_the_senders)
{
    struct msg_journal_record record;
    struct arena arena = {0};
    struct home_path journal =
        journal_of(&the.home, the.home.inbox, strlen(the.home.inbox), path_temporary("film").name);
    interrupt_film_halfway();
    assert_true(journal_read(journal.path, &record, &arena));
    record.digests = 0;
    assert_true(journal_write(journal.path, &record, false, &the.state.error));
    arena_free(&arena);
    the.state.dest->can_recheck = true;
    assert_int_equal(open_film((struct msg_frame_open){.source = {1, 2}}), VERDICT_DONE);
    assert_true(the.reply.match && !the.reply.have.count);
    for (size_t i = 0; i < CHUNKS; i++)
        assert_int_equal(chunk(i, CHUNK_MATCH), i < CHUNKS / 2 ? VERDICT_DONE : VERDICT_WANT);
    for (size_t i = CHUNKS / 2; i < CHUNKS; i++)
        assert_int_equal(chunk(i, CHUNK_DATA), VERDICT_DONE);
    assert_int_equal(end_film(), VERDICT_PENDING);
    commit();
    assert_true(holds("film", film, sizeof film));
}

#define IN_FOLDER(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(an_offer_is_answered_by_what_is_in_its_place),
        IN_FOLDER(an_equal_file_is_given_the_mode_and_time_only_with_overwrite),
        IN_FOLDER(a_small_file_is_named_only_by_its_commit),
        IN_FOLDER(a_peer_cannot_replace_a_file_in_a_job_without_overwrite),
        IN_FOLDER(a_hard_link_is_made_only_to_the_file_that_it_describes),
        IN_FOLDER(chunks_may_come_in_any_order_and_twice),
        IN_FOLDER(a_file_with_a_gap_or_a_wrong_digest_starts_over),
        IN_FOLDER(the_old_file_supplies_only_the_chunks_that_it_has),
        IN_FOLDER(a_partial_file_is_resumed_only_for_the_same_source),
        IN_FOLDER(a_damaged_chunk_of_a_partial_file_is_asked_for_again),
        IN_FOLDER(a_journal_with_no_digests_is_checked_by_the_senders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
