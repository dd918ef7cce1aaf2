#include "tests/unit/unit.h"

#include "lib/base/memory.h"
#include "services/transfer/disk/path.h"

TEST(only_ordinary_relative_paths_pass)
{
    static const char *const good[] = {"a", "a/b", "...", "..a", ".hidden", "a\n%#?: b", "\xff"};
    static const char *const bad[] = {"",
                                      "/x",
                                      "../x",
                                      "a/../../x",
                                      "a/..",
                                      ".",
                                      "a/./b",
                                      "a//b",
                                      "a/",
                                      ".FOURWIRE-TRA\u017fH-501/x",
                                      "\u200c.fourwire-trash-501"};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(good); i++)
        assert_true(path_check(good[i], &error));
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(path_check(bad[i], &error));
    assert_false(path_check(path_temporary("film").name, &error));
    assert_contains(error.text, "partial files");
}

TEST(names_and_depth_have_limits)
{
    char path[2 * PATH_DEPTH_MAX + 2] = {0};
    struct error error;
    memset(path, 'x', 255);
    assert_true(path_check(path, &error));
    path[255] = 'x';
    assert_false(path_check(path, &error));
    for (size_t i = 0; i < sizeof path - 1; i++)
        path[i] = i % 2 ? '/' : 'd';
    assert_false(path_check(path, &error));
    path[2 * PATH_DEPTH_MAX - 1] = '\0';
    assert_true(path_check(path, &error));
}

TEST(what_people_type_is_tidied)
{
    static const char *const rows[][2] = {{"", ""},         {".", ""},    {"./a//b/", "a/b"},
                                          {"a/./b", "a/b"}, {"/a", NULL}, {"a/../b", NULL}};
    struct arena arena = {0};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *tidy = path_tidy(rows[i][0], &arena, &error);
        if (rows[i][1])
            assert_string_equal(tidy, rows[i][1]);
        else
            assert_null(tidy);
    }
    arena_free(&arena);
}

/* Partial files on users' disks are found by this name, so it must never change. */
TEST(the_temporary_name_is_the_digest_of_the_name)
{
    assert_string_equal(path_temporary("film").name,
                        ".fourwire-4a34b091f0a917be0dfe4dd3c5366d96.part");
    assert_true(path_is_temporary(path_temporary("film").name));
    assert_false(path_is_temporary(".fourwire-notes.part"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_ordinary_relative_paths_pass),
        cmocka_unit_test(names_and_depth_have_limits),
        cmocka_unit_test(what_people_type_is_tidied),
        cmocka_unit_test(the_temporary_name_is_the_digest_of_the_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
