#include "services/transfer/mhl/ignore.h"
#include "services/transfer/offload/verdict.h"
#include "tests/unit/unit.h"

TEST(ignore_patterns_are_those_of_git)
{
    static const char *patterns[] = {"# note", "*.tmp",     "!keep.tmp", "/top",    "doc/frotz/",
                                     "cache/", "**/deep/x", "blank  ",   "\\!bang", ""};
    static const struct {
        const char *path;
        bool is_folder, ignored;
    } cases[] = {
        {"a/b.tmp", false, true},     {"a/keep.tmp", false, false}, {"top", false, true},
        {"a/top", false, false},      {"doc/frotz", true, true},    {"doc/frotz", false, false},
        {"a/doc/frotz", true, false}, {"a/cache", true, true},      {"a/cache", false, false},
        {"a/deep/x", false, true},    {"deep/x", false, true},      {"blank", false, true},
        {"!bang", false, true},       {"# note", false, false}};
    struct ignore *ignore =
        ignore_new((struct strings){patterns, sizeof patterns / sizeof *patterns}, &(size_t){0});
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        if (ignore_matches(ignore, cases[i].path, cases[i].is_folder) != cases[i].ignored)
            fail_msg("%s", cases[i].path);
    }
    ignore_free(ignore);
}

TEST(a_c4_id_is_refused_if_it_is_over_512_bits)
{
    uint8_t bytes[HASH_BYTES_MAX], again[HASH_BYTES_MAX];
    memset(bytes, 0xff, sizeof bytes);
    struct hash_text largest = hash_format(HASH_C4, bytes);
    assert_true(hash_parse(HASH_C4, largest.text, again));
    assert_memory_equal(bytes, again, sizeof bytes);
    largest.text[2] = 'z';
    assert_false(hash_parse(HASH_C4, largest.text, again));
}

/* Each copy is a letter: verified on the device of that name, of which `c` is the card's; or `-`
 * for one that failed. */
static void check_verdict(const char *copies, size_t counted, bool may_erase, const char *part)
{
    static struct offload offload;
    struct arena arena = {0};
    struct card_source source = {.name = "A001", .is_card = true, .place.device = {'c', 0}};
    offload = (struct offload){.card = {.sources = &source, .count = 1}, .count = strlen(copies)};
    for (size_t i = 0; copies[i]; i++) {
        struct copy *copy = &offload.copies[i];
        copy->label = "there";
        copy->answer.device.low = (uint8_t)copies[i];
        copy->verified = copies[i] != '-' || error_fail(&copy->error, CAUSE_NO_SPACE, "it is full");
    }
    struct erase_verdict verdict = verdict_judge(&offload, NULL, &arena);
    assert_int_equal(verdict.copies, counted);
    assert_int_equal(!verdict.why_not.fault, may_erase);
    assert_int_equal(strstr(verdict.text, "may be erased") != NULL, may_erase);
    assert_contains(verdict.text, part);
    arena_free(&arena);
}

TEST(only_copies_on_devices_of_their_own_count)
{
    check_verdict("ab", 2, true, "2 copies are verified");
    check_verdict("a", 1, true, "no second copy");
    check_verdict("aa", 1, false, "count as one");
    check_verdict("aab", 2, true, "count as one");
    check_verdict("c", 0, false, "same device as the card");
    check_verdict("ac", 1, false, "same device as the card");
    check_verdict("ab-", 2, false, "it is full");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(ignore_patterns_are_those_of_git),
                                       cmocka_unit_test(a_c4_id_is_refused_if_it_is_over_512_bits),
                                       cmocka_unit_test(only_copies_on_devices_of_their_own_count)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
