/* The exact bytes of each encoding, which other releases depend on, and each one's traps. */
#include <math.h>
#include <stdlib.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "proto/codec.h"
#include "proto/jsonform.h"
#include "proto/packed.h"
#include "tests/unit/unit.h"

#define BYTES(text) ((struct blob){(const uint8_t *)(text), sizeof(text) - 1})

struct sample {
    uint64_t u;
    int64_t i;
    const char *s;
    struct strings p;
    double r;
};

static const struct field fields[] = {
    {"u", "", FIELD_UINT, offsetof(struct sample, u), 1000, 0, NULL},
    {"i", "", FIELD_INT, offsetof(struct sample, i), 0, 0, NULL},
    {"s", "", FIELD_SECRET, offsetof(struct sample, s), 8, 0, NULL},
    {"p", "", FIELD_PATH, offsetof(struct sample, p), 8, 1 << 30, NULL},
    {"r", "", FIELD_REAL, offsetof(struct sample, r), 0, 0, NULL},
    {0}};
static const struct schema schema = {"sample", "", sizeof(struct sample), fields};
static const struct sample known = {300, -2, "hi", {(const char *[]){"\xff"}, 1}, 0};

static struct arena arena;
static struct error error;
static struct sample got;

static bool from_msgpack(struct blob bytes)
{
    return codec_decode(&schema, bytes, &got, &arena, &error);
}

static bool from_packed(struct blob bytes)
{
    return packed_decode(&schema, bytes, &got, &arena, &error);
}

static bool from_json(const char *text)
{
    return jsonform_parse(&schema, text, strlen(text), &got, &arena, &error);
}

static void assert_bytes(struct buffer *made, struct blob expected)
{
    assert_int_equal(made->size, expected.size);
    assert_memory_equal(made->data, expected.data, expected.size);
    buffer_free(made);
}

static void assert_json(const struct sample *sample, bool hide, const char *part)
{
    char *line = jsonform_line(jsonform_encode(&schema, sample, hide));
    assert_contains(line, part);
    free(line);
}

TEST(known_bytes)
{
    struct buffer out = {0};
    codec_encode(&schema, &known, &out);
    assert_bytes(&out, BYTES("\x85\xa1u\xcd\x01\x2c\xa1i\xfe\xa1s\xa2hi\xa1p\x91\xc4\x01\xff"
                             "\xa1r\xcb\0\0\0\0\0\0\0\0"));
    packed_encode(&schema, &known, &out);
    assert_bytes(&out, BYTES("\xac\x02\x03\x02hi\x01\x01\xff\0"));
    assert_json(&known, false,
                "{\"u\": 300, \"i\": -2, \"s\": \"hi\", \"p\": [\"\\\\xff\"], \"r\": 0.0}");
}

TEST(absent_fields_are_empty_and_unknown_ones_are_ignored)
{
    assert_true(from_msgpack(BYTES("\x83\xa1z\x92\xc0\xd4\x01\x02\x07\x07\xa1u\x05")));
    assert_true(got.u == 5 && !*got.s && !got.p.count);
    assert_true(from_json("{\"z\": [null], \"u\": 6, \"s\": null}"));
    assert_true(got.u == 6 && !*got.s && !got.p.count);
    assert_true(from_packed(BYTES("\x07")));
    assert_true(got.u == 7 && !*got.s && !got.p.count);
    assert_true(from_packed(BYTES("\x08\0\0\0\0later fields")));
    assert_int_equal(got.u, 8);
}

TEST(malformed_msgpack_is_refused)
{
    const struct blob bad[] = {
        BYTES("\xc1"),           BYTES("\x90"),
        BYTES("\x80\x80"),       BYTES("\x81\xa1u"),
        BYTES("\x81\xa1u\xff"),  BYTES("\x81\xa1u\xa1x"),
        BYTES("\x81\xa1p\x01"),  BYTES("\x81\xa1s\xa2x\0"),
        BYTES("\x81\xa1s\xa5x"), BYTES("\x81\xa1i\xcf\x80\0\0\0\0\0\0\0"),
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(from_msgpack(bad[i]));
}

TEST(deep_msgpack_is_refused)
{
    static uint8_t deep[100000];
    memset(deep, 0x91, sizeof deep - 1);
    assert_false(from_msgpack((struct blob){deep, sizeof deep}));
}

/* The most address space that this process has ever had. Darwin keeps no such figure. */
static long peak_kib(void)
{
#ifdef __APPLE__
    return 0;
#else
    struct buffer status = {0};
    assert_true(file_read("/proc/self/status", 1 << 16, &status, &error));
    long peak = strtol(strstr((char *)status.data, "VmPeak:") + 7, NULL, 10);
    buffer_free(&status);
    return peak;
#endif
}

/* Each claims 2^24 items or more, for which msgpack-c alone would reserve 384 MiB. */
TEST(a_claimed_count_reserves_nothing)
{
    long before = peak_kib();
    assert_false(from_msgpack(BYTES("\xdd\x01\0\0\0")));
    assert_false(from_msgpack(BYTES("\xdf\x01\0\0\0")));
    assert_false(from_msgpack(BYTES("\x81\xa1p\xdd\x01\0\0\0\x01")));
    assert_false(from_packed(BYTES("\0\0\0\x80\x80\x80\x20")));
    assert_in_range(peak_kib() - before, 0, 64 << 10);
}

TEST(malformed_packed_is_refused)
{
    assert_false(from_packed(BYTES("\x80")));
    assert_false(from_packed(BYTES("\0\0\x05hi")));
    assert_false(from_packed(BYTES("\0\0\x02h\0")));
    assert_false(from_packed(BYTES("\0\0\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")));
}

TEST(malformed_json_is_refused)
{
    const char *bad[] = {"",
                         "[]",
                         "{",
                         "{\"u\": -1}",
                         "{\"u\": 1.5}",
                         "{\"s\": 1}",
                         "{\"p\": \"x\"}",
                         "{\"s\": \"\\u0000\"}"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(from_json(bad[i]));
}

TEST(json_hides_secrets_and_has_no_nan)
{
    assert_json(&known, true, "\"s\": \"(hidden)\"");
    assert_json(&(struct sample){.r = NAN}, false, "\"r\": null");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_bytes),
        cmocka_unit_test(absent_fields_are_empty_and_unknown_ones_are_ignored),
        cmocka_unit_test(malformed_msgpack_is_refused),
        cmocka_unit_test(deep_msgpack_is_refused),
        cmocka_unit_test(a_claimed_count_reserves_nothing),
        cmocka_unit_test(malformed_packed_is_refused),
        cmocka_unit_test(malformed_json_is_refused),
        cmocka_unit_test(json_hides_secrets_and_has_no_nan),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failed;
}
