#include "tests/unit/unit.h"

#include "lib/base/xattrs.h"
#include "services/transfer/disk/apple_double.h"
#include "services/transfer/disk/metadata.h"

static struct blob text(const char *string)
{
    return (struct blob){(const uint8_t *)string, strlen(string)};
}

TEST(a_list_comes_back_whole_and_no_part_of_a_file_passes)
{
    struct buffer list = {0}, file = {0}, back = {0};
    xattrs_add(&list, XATTRS_FORK, text("fork"));
    xattrs_add(&list, "user.empty", text(""));
    xattrs_add(&list, XATTRS_FINDER_INFO, text("TEXTttxt........................"));
    xattrs_add(&list, "user.tags", text("red"));
    assert_true(apple_double_encode(xattrs_of(&list), &file));
    for (size_t size = 0; size < file.size; size++)
        assert_false(apple_double_decode((struct blob){file.data, size}, &back));
    assert_int_equal(back.size, 0);
    assert_true(apple_double_decode(xattrs_of(&file), &back));
    assert_true(metadata_same_xattrs(xattrs_of(&back), xattrs_of(&list)));
    buffer_free(&list);
    buffer_free(&file);
    buffer_free(&back);
}

TEST(the_blank_fork_of_macos_is_no_fork)
{
    uint8_t blank[286] = {0};
    strcpy((char *)blank + 16, "This resource fork intentionally left blank   ");
    struct buffer list = {0}, file = {0}, back = {0};
    xattrs_add(&list, XATTRS_FORK, (struct blob){blank, sizeof blank});
    assert_true(apple_double_encode(xattrs_of(&list), &file));
    assert_true(apple_double_decode(xattrs_of(&file), &back));
    assert_int_equal(back.size, 0);
    buffer_free(&list);
    buffer_free(&file);
}

TEST(what_the_format_cannot_hold_is_refused)
{
    char name[134] = XATTRS_PREFIX;
    memset(name + strlen(name), 'n', 128);
    struct buffer list = {0}, file = {0};
    xattrs_add(&list, name, text(""));
    assert_false(apple_double_encode(xattrs_of(&list), &file));
    list.size = 0;
    for (size_t rows = 0; rows < APPLE_DOUBLE_TABLE_MAX / 16; rows++)
        xattrs_add(&list, "user.a", text(""));
    assert_false(apple_double_encode(xattrs_of(&list), &file));
    assert_false(apple_double_encode(text("user.cut"), &file));
    assert_int_equal(file.size, 0);
    buffer_free(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_list_comes_back_whole_and_no_part_of_a_file_passes),
        cmocka_unit_test(the_blank_fork_of_macos_is_no_fork),
        cmocka_unit_test(what_the_format_cannot_hold_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
