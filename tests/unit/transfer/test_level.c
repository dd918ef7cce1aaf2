#include "tests/unit/unit.h"

#include "services/transfer/compress/level.h"

#define MS ((int64_t)1000000)
#define BYTES 1000000

struct scene {
    struct level level;
    int64_t now;
    double zstd_ns; /* a byte, at level 1; each level above takes a quarter longer */
    uint64_t limit;
    bool shaped; /* small frames arrive with no wait */
};

/* A fifth of a second in which text shrinks to a fifth, on one stream. */
static int pulse(struct scene *scene, double wire_ns)
{
    int used = level_current(&scene->level);
    double ns = scene->zstd_ns;
    for (int i = 1; i < used; i++)
        ns *= 1.25;
    level_add_block(&scene->level, used, BYTES, BYTES / 5, (int64_t)(ns * BYTES));
    scene->now += 200 * MS;
    bool large = !used || level_take_probe(&scene->level);
    wire_ns = scene->shaped && !large ? 0 : wire_ns;
    double real_ns = wire_ns > 8 ? wire_ns : scene->shaped ? 80 : 8;
    bool little = wire_ns > 100 || scene->limit;
    uint64_t bytes = little ? LEVEL_SAMPLE_BYTES : (uint64_t)(200 * MS / real_ns);
    level_add_report(&scene->level,
                     &(struct level_report){bytes, (uint64_t)(wire_ns * (double)bytes), large, 1,
                                            scene->limit, scene->now});
    return level_current(&scene->level);
}

static int settle(struct scene *scene, double wire_ns)
{
    for (int i = 0; i < 30; i++)
        pulse(scene, wire_ns);
    int level = level_current(&scene->level);
    for (int i = 0; i < 30; i++)
        assert_int_equal(pulse(scene, wire_ns), level);
    return level;
}

TEST(a_job_compresses_until_a_probe_shows_a_fast_wire)
{
    struct scene scene = {.zstd_ns = 2.5};
    assert_int_equal(level_current(&scene.level), 5);
    assert_int_equal(pulse(&scene, 0.8), 5);
    assert_int_equal(pulse(&scene, 0.8), LEVEL_NONE);
    assert_int_equal(settle(&scene, 0.8), LEVEL_NONE);
}

TEST(a_wire_that_is_known_to_be_fast_gets_a_level_only_if_it_is_slow_after_all)
{
    struct scene scene = {.zstd_ns = 2.5};
    level_start_off(&scene.level);
    assert_int_equal(level_current(&scene.level), LEVEL_NONE);
    assert_int_equal(pulse(&scene, 0.8), LEVEL_NONE);
    assert_int_equal(pulse(&scene, 80), 1);
}

TEST(the_level_follows_the_wire_and_the_processor)
{
    struct scene scene = {.zstd_ns = 2.5};
    assert_int_equal(settle(&scene, 8), 1);
    assert_in_range(settle(&scene, 80), 5, 7);
    assert_int_equal(settle(&scene, 1500), 17);
    scene.zstd_ns = 100;
    assert_in_range(settle(&scene, 1500), 3, 7);
    assert_int_equal(settle(&scene, 1), LEVEL_NONE);
}

TEST(a_shaper_does_not_pass_for_a_fast_wire)
{
    struct scene scene = {.zstd_ns = 2.5, .shaped = true};
    for (int i = 0; i < 100; i++)
        assert_in_range(pulse(&scene, 80), 5, 7);
}

TEST(a_receiver_that_is_late_for_a_while_does_not_turn_compression_off)
{
    struct scene scene = {.zstd_ns = 2.5};
    settle(&scene, 80);
    for (int i = 0; i < 15; i++)
        assert_int_not_equal(pulse(&scene, 0), LEVEL_NONE);
}

TEST(a_limit_is_a_slow_wire)
{
    struct scene scene = {.zstd_ns = 2.5, .limit = 1000000};
    assert_in_range(settle(&scene, 0), 9, 17);
}

TEST(a_wire_that_is_slow_only_without_compression_is_seldom_tried_without)
{
    struct scene scene = {.zstd_ns = 2.5};
    int without = 0;
    for (int i = 0, level = 5; i < 300; i++) {
        level = pulse(&scene, level ? 0 : 8);
        without += !level;
    }
    assert_in_range(without, 2, 10);
}

TEST(the_option_is_read)
{
    assert_int_equal(level_parse("no"), LEVEL_NONE);
    assert_int_equal(level_parse("19"), 19);
    assert_int_equal(level_parse(""), LEVEL_AUTO);
    assert_int_equal(level_parse("22"), LEVEL_AUTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_compresses_until_a_probe_shows_a_fast_wire),
        cmocka_unit_test(a_wire_that_is_known_to_be_fast_gets_a_level_only_if_it_is_slow_after_all),
        cmocka_unit_test(the_level_follows_the_wire_and_the_processor),
        cmocka_unit_test(a_shaper_does_not_pass_for_a_fast_wire),
        cmocka_unit_test(a_receiver_that_is_late_for_a_while_does_not_turn_compression_off),
        cmocka_unit_test(a_limit_is_a_slow_wire),
        cmocka_unit_test(a_wire_that_is_slow_only_without_compression_is_seldom_tried_without),
        cmocka_unit_test(the_option_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
