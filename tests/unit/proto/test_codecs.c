/* Properties of all three encodings, over every declared message. */
#include <stdlib.h>

#include "lib/base/memory.h"
#include "proto/codec.h"
#include "proto/jsonform.h"
#include "proto/messages.h"
#include "proto/packed.h"
#include "tests/unit/unit.h"

#define ROUNDS 20
#define DAMAGES 20

struct encoding {
    void (*encode)(const struct schema *, const void *, struct buffer *);
    bool (*decode)(const struct schema *, struct blob, void *, struct arena *, struct error *);
};

static void json_encode(const struct schema *schema, const void *message, struct buffer *out)
{
    char *line = jsonform_line(jsonform_encode(schema, message, false));
    buffer_add(out, line, strlen(line));
    free(line);
}

static bool json_decode(const struct schema *schema, struct blob bytes, void *message,
                        struct arena *arena, struct error *error)
{
    return jsonform_parse(schema, bytes.data, bytes.size, message, arena, error);
}

static const struct encoding encodings[] = {
    {codec_encode, codec_decode}, {packed_encode, packed_decode}, {json_encode, json_decode}};

static uint64_t random_bits(uint64_t *seed)
{
    uint64_t bits = (uint64_t)unit_random(seed, UINT32_MAX) << 32;
    return (bits | unit_random(seed, UINT32_MAX)) >> unit_random(seed, 64);
}

static struct blob random_blob(uint64_t *seed, const struct field *field, struct arena *arena)
{
    size_t size = unit_random(seed, field->limit < 300 ? (uint32_t)field->limit + 1 : 300);
    size = field->type == FIELD_DIGEST ? 16 : size;
    uint8_t *data = arena_alloc(arena, size);
    for (size_t i = 0; i < size; i++)
        data[i] = field->type >= FIELD_BLOB ? unit_random(seed, 256) : unit_random(seed, 255) + 1;
    return (struct blob){data, size};
}

static void fill(uint64_t *seed, const struct schema *schema, void *message, struct arena *arena);

static void fill_value(uint64_t *seed, const struct field *field, void *value, struct arena *arena)
{
    struct error error;
    uint64_t bits = random_bits(seed);
    if (field->type == FIELD_BOOL)
        *(bool *)value = bits & 1;
    else if (field->type == FIELD_UINT)
        *(uint64_t *)value = bits < field->limit ? bits : field->limit;
    else if (field->type == FIELD_INT)
        *(int64_t *)value = (int64_t)(unit_random(seed, 2) ? bits : ~bits);
    else if (field->type == FIELD_REAL)
        *(double *)value = (double)(bits % 100000) / 4 - 1000; /* exact in JSON's nine digits */
    else if (field->type == FIELD_ONE)
        fill(seed, field->schema(), value, arena);
    else
        assert_true(schema_set_bytes(field, value, random_blob(seed, field, arena), arena, &error));
}

static void fill(uint64_t *seed, const struct schema *schema, void *message, struct arena *arena)
{
    struct error error;
    for (const struct field *field = schema->fields; field->name; field++) {
        size_t count = field->most ? unit_random(seed, field->most < 3 ? 2 : 4) : 1;
        char *values = schema_make_values(field, message, count, arena, &error);
        for (size_t i = 0; i < count; i++)
            fill_value(seed, field, values + i * schema_value_size(field), arena);
    }
}

static void assert_same(const struct schema *schema, const void *a, const void *b);

static void assert_same_value(const struct field *field, const void *a, const void *b)
{
    if (field->type == FIELD_ONE) {
        assert_same(field->schema(), a, b);
    } else if (field->type == FIELD_BLOB) {
        const struct blob *x = a, *y = b;
        assert_int_equal(x->size, y->size);
        assert_memory_equal(x->data, y->data, x->size);
    } else if (field->type >= FIELD_TEXT && field->type <= FIELD_PATH) {
        assert_true(strlen(*(char *const *)b) <= field->limit);
        assert_string_equal(*(char *const *)a, *(char *const *)b);
    } else {
        assert_true(field->type != FIELD_UINT || *(const uint64_t *)b <= field->limit);
        assert_memory_equal(a, b, schema_value_size(field));
    }
}

/* Also asserts that `b` keeps to its limits. */
static void assert_same(const struct schema *schema, const void *a, const void *b)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        struct list x = schema_values(field, a), y = schema_values(field, b);
        size_t size = schema_value_size(field);
        assert_int_equal(x.count, y.count);
        assert_true(!field->most || y.count <= field->most);
        for (size_t i = 0; i < x.count; i++)
            assert_same_value(field, (char *)x.items + i * size, (char *)y.items + i * size);
    }
}

struct sample {
    const struct encoding *encoding;
    const struct schema *schema;
    void *message, *copy;
    struct buffer bytes;
    struct arena arena;
    uint64_t seed;
};

static void for_each_sample(void (*check)(struct sample *))
{
    for (size_t i = 0; schema_messages[i]; i++) {
        for (size_t round = 0; round < ROUNDS * COUNT_OF(encodings); round++) {
            struct sample sample = {.encoding = &encodings[round % COUNT_OF(encodings)],
                                    .schema = schema_messages[i](),
                                    .seed = round};
            sample.message = arena_alloc(&sample.arena, sample.schema->size);
            sample.copy = arena_alloc(&sample.arena, sample.schema->size);
            fill(&sample.seed, sample.schema, sample.message, &sample.arena);
            sample.encoding->encode(sample.schema, sample.message, &sample.bytes);
            check(&sample);
            buffer_free(&sample.bytes);
            arena_free(&sample.arena);
        }
    }
}

static void check_round_trip(struct sample *sample)
{
    struct error error;
    struct blob bytes = {sample->bytes.data, sample->bytes.size};
    if (!sample->encoding->decode(sample->schema, bytes, sample->copy, &sample->arena, &error))
        fail_msg("%s: %s", sample->schema->name, error.text);
    assert_same(sample->schema, sample->message, sample->copy);
}

static void check_copy(struct sample *sample)
{
    struct arena first = {0};
    void *between = arena_alloc(&first, sample->schema->size);
    schema_copy(sample->schema, between, sample->message, &first);
    schema_copy(sample->schema, sample->copy, between, &sample->arena);
    arena_free(&first);
    assert_same(sample->schema, sample->message, sample->copy);
}

static void check_damage(struct sample *sample)
{
    uint32_t whole = (uint32_t)sample->bytes.size;
    for (int i = 0; whole && i < DAMAGES; i++) {
        /* An allocation of the exact size, so that a sanitizer sees one byte too many. */
        uint32_t size = i % 2 ? whole : unit_random(&sample->seed, whole) + 1;
        uint8_t *data = memcpy(memory_zeroed(size), sample->bytes.data, size);
        data[unit_random(&sample->seed, size)] = (uint8_t)unit_random(&sample->seed, 256);
        struct error error = {0};
        if (sample->encoding->decode(sample->schema, (struct blob){data, size}, sample->copy,
                                     &sample->arena, &error))
            assert_same(sample->schema, sample->copy, sample->copy);
        else
            assert_true(error.fault == FAULT_USAGE && *error.text);
        free(data);
    }
}

TEST(every_message_survives_every_encoding)
{
    for_each_sample(check_round_trip);
}

TEST(a_copy_outlives_its_original)
{
    for_each_sample(check_copy);
}

TEST(damaged_bytes_are_refused_or_keep_to_the_limits)
{
    for_each_sample(check_damage);
}

static void assert_refused(const struct schema *schema, const void *message, const char *cause)
{
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        struct arena arena = {0};
        struct buffer bytes = {0};
        struct error error;
        encodings[i].encode(schema, message, &bytes);
        assert_false(encodings[i].decode(schema, (struct blob){bytes.data, bytes.size},
                                         arena_alloc(&arena, schema->size), &arena, &error));
        assert_contains(error.text, cause);
        buffer_free(&bytes);
        arena_free(&arena);
    }
}

TEST(a_field_over_its_limit_is_named)
{
    static struct msg_endpoint many[LIMIT_ADDRESSES + 1];
    char name[LIMIT_NAME + 2] = {0};
    memset(name, 'n', LIMIT_NAME + 1);
    assert_refused(schema_peer(), &(struct msg_peer){.port = 65536}, "port is 65536");
    assert_refused(schema_peer(), &(struct msg_peer){.name = name}, "name has 64 bytes");
    assert_refused(schema_peer(), &(struct msg_peer){.endpoints = {many, COUNT_OF(many)}},
                   "endpoints has 65 items");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_message_survives_every_encoding),
        cmocka_unit_test(a_copy_outlives_its_original),
        cmocka_unit_test(damaged_bytes_are_refused_or_keep_to_the_limits),
        cmocka_unit_test(a_field_over_its_limit_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
