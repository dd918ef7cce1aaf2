/* For the targets that try an encoding with every declared message. An input's first byte picks
 * the message. */
#pragma once

#include <string.h>

#include "lib/base/buffer.h"
#include "proto/messages.h"
#include "tests/fuzz/fuzz.h"

typedef void messages_encoder(const struct schema *, const void *message, struct buffer *out);
typedef bool messages_decoder(const struct schema *, struct blob, void *message, struct arena *,
                              struct error *);

/* Gives every field a value, and every list one item. */
static inline void *messages_fill(const struct schema *schema, void *message, struct arena *arena)
{
    static const uint8_t letters[16] = "sixteen letters.";
    struct error error;
    schema_clear(schema, message);
    for (const struct field *field = schema->fields; field->name; field++) {
        void *value = schema_make_values(field, message, 1, arena, &error);
        struct blob bytes = {letters, field->type == FIELD_DIGEST ? sizeof letters : 3};
        if (field->type == FIELD_ONE)
            messages_fill(field->schema(), value, arena);
        else if (field->type >= FIELD_TEXT)
            schema_set_bytes(field, value, bytes, arena, &error);
        else if (field->type == FIELD_BOOL)
            *(bool *)value = true;
        else
            *(uint64_t *)value = 1;
    }
    return message;
}

static inline void *messages_sample(const struct schema *schema, struct arena *arena)
{
    return messages_fill(schema, arena_alloc(arena, schema->size), arena);
}

static inline size_t messages_count(void)
{
    size_t count = 0;
    while (schema_messages[count])
        count++;
    return count;
}

static inline void messages_seed(messages_encoder *encode)
{
    struct arena arena = {0};
    struct buffer seed = {0};
    fuzz_assert(messages_count() <= UINT8_MAX);
    for (uint8_t i = 0; schema_messages[i]; i++, seed.size = 0) {
        buffer_add(&seed, &i, 1);
        encode(schema_messages[i](), messages_sample(schema_messages[i](), &arena), &seed);
        fuzz_seed(seed.data, seed.size);
    }
    buffer_free(&seed);
    arena_free(&arena);
}

/* What decodes must survive being copied, written, read and written again. */
static inline void messages_try(messages_encoder *encode, messages_decoder *decode,
                                const uint8_t *bytes, size_t size, struct arena *arena)
{
    if (!size)
        return;
    const struct schema *schema = schema_messages[bytes[0] % messages_count()]();
    void *message = arena_alloc(arena, schema->size), *copy = arena_alloc(arena, schema->size);
    struct error error;
    if (!decode(schema, (struct blob){bytes + 1, size - 1}, message, arena, &error))
        return;
    struct buffer first = {0}, second = {0};
    schema_copy(schema, copy, message, arena);
    encode(schema, copy, &first);
    fuzz_assert(decode(schema, (struct blob){first.data, first.size}, message, arena, &error));
    encode(schema, message, &second);
    fuzz_assert(first.size == second.size &&
                (!first.size || memcmp(first.data, second.data, first.size) == 0));
    buffer_free(&first);
    buffer_free(&second);
}
