#include "tests/unit/unit.h"

#include "lib/base/memory.h"
#include "services/transfer/common/exclude.h"

/* The sources are /home/top and /home/other. */
static const char *find_source(void *context, const char *path)
{
    (void)context;
    return strcmp(path, "/home/top") == 0     ? "top"
           : strcmp(path, "/home/other") == 0 ? "other"
                                              : NULL;
}

static bool matches(const char *glob, const char *path, const char *cwd, bool one_source)
{
    struct exclude exclude = {.find_source = find_source, .cwd = cwd, .one_source = one_source};
    exclude_add(&exclude, glob);
    bool is_folder = path[strlen(path) - 1] == '/';
    bool result = exclude_matches(
        &exclude, arena_copy(&exclude.arena, path, strlen(path) - is_folder), is_folder);
    exclude_free(&exclude);
    return result;
}

TEST(globs_match_as_the_manual_says)
{
    static const struct {
        const char *glob, *path; /* a folder's ends in a slash */
        bool matches;
    } rows[] = {
        {"*.tmp", "top/a/b.tmp", true},
        {"*.tmp", "top/b.tmp/c", false},
        {"*.tmp", "a.tmp", true},
        {"cache/", "top/cache/", true},
        {"cache/", "top/cache", false},
        {"a/*.o", "top/x/a/b.o", true},
        {"a/*.o", "top/a/x/b.o", false},
        {"a/*.o", "top/xa/b.o", false},
        {"/a", "top/a", true},
        {"/a", "top/x/a", false},
        {"/top/a", "top/a", false},
        {"/top", "top/", false},
        {"/top", "top/top/", true},
        {"/*", "top/", false},
        {"/", "top/", false},
        {"a/**/b", "top/a/b", true},
        {"a/**/b", "top/a/x/y/b", true},
        {"a/**/b", "top/a/xb", false},
        {"/**/b", "top/b", true},
        {"**/b", "top/x/b", true},
        {"a/**", "top/a/x/y", true},
        {"a/**", "top/a/", false},
        {"a**.o", "top/ab/c/d.o", true},
        {"/**.o", "top/x/d.o", true},
        {"caf?", "top/caf\xc3\xa9", true},
        {"caf??", "top/caf\xc3\xa9", false},
        {"?", "top/\xf0\x9f\x8e\xac", true},
        {"a?b",
         "top/a\xff"
         "b",
         true},
        {"/a?b", "top/a/b", false},
        {"*\xa9", "top/\xc3\xa9", false},
        {"[\xc3\xa0-\xc3\xaa]", "top/\xc3\xa9", true},
        {"[!a-c]", "top/b", false},
        {"[^a-c]", "top/d", true},
        {"[]x]", "top/]", true},
        {"[a-]", "top/-", true},
        {"[[:digit:]]x", "top/7x", true},
        {"[[:digit:]]x", "top/ax", false},
        {"/a[!x]b", "top/a/b", false},
        {"[a", "top/[a", true},
        {"\\*", "top/*", true},
        {"\\*", "top/a", false},
        {"", "top/a", false},
        {"./x", "top/x", true},
        {"./x", "top/a/x", false},
        {"./top/x", "top/x", true},
        {"./top", "top/", false},
        {"/home/top/x", "top/x", true},
        {"/home//top/./x/", "top/x/", true},
        {"/home/top/x", "top/a/x", false},
        {"/home/top/x", "top/home/top/x", false},
        {"/home/top/x", "other/x", false},
        {"/home/top", "top/", false},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (matches(rows[i].glob, rows[i].path, "/home", true) != rows[i].matches)
            fail_msg("%s against %s", rows[i].glob, rows[i].path);
    }
}

TEST(a_path_is_taken_from_the_working_folder)
{
    assert_true(matches("./x", "top/x", "/home/top", true));
    assert_false(matches("./top/x", "top/x", "/home/top", true));
    assert_true(matches("home/top/x", "top/x", "/", true));
    assert_true(matches("./other", "other/", "/home", false));
    assert_false(matches("./other", "top/other/", "/home", false));
}

TEST(many_stars_do_not_take_exponential_time)
{
    char glob[402] = "", path[4001] = "";
    for (size_t i = 0; i < sizeof path - 1; i++)
        path[i] = i % 100 == 50 ? '/' : 'a';
    for (size_t i = 0; i < sizeof glob - 2; i++)
        glob[i] = "**a*a"[i % 5];
    assert_true(matches(glob, path, "", true));
    glob[sizeof glob - 2] = 'b';
    assert_false(matches(glob, path, "", true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_as_the_manual_says),
        cmocka_unit_test(a_path_is_taken_from_the_working_folder),
        cmocka_unit_test(many_stars_do_not_take_exponential_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
