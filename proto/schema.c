#include "proto/schema.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/byte_order.h"
#include "lib/base/cursor.h"

const struct method *schema_find_method(const char *service, const char *name)
{
    for (const struct method *const *method = schema_methods; *method; method++) {
        if (strcmp((*method)->name, name) == 0 &&
            (strcmp((*method)->service, service) == 0 || strcmp((*method)->service, "*") == 0))
            return *method;
    }
    return NULL;
}

static bool is_string(const struct field *field)
{
    return field->type == FIELD_TEXT || field->type == FIELD_SECRET || field->type == FIELD_PATH;
}

void schema_clear(const struct schema *schema, void *message)
{
    memset(message, 0, schema->size);
    for (const struct field *field = schema->fields; field->name; field++) {
        void *value = (char *)message + field->offset;
        if (!field->most && is_string(field))
            *(const char **)value = "";
        else if (!field->most && field->type == FIELD_ONE)
            schema_clear(field->schema(), value);
    }
}

static void copy_value(const struct field *field, void *to, const void *from, struct arena *arena)
{
    if (field->type == FIELD_ONE) {
        schema_copy(field->schema(), to, from, arena);
    } else if (is_string(field)) {
        *(const char **)to = arena_text(arena, schema_text(from));
    } else if (field->type == FIELD_BLOB) {
        struct blob blob = *(const struct blob *)from;
        blob.data = (const uint8_t *)arena_copy(arena, blob.data, blob.size);
        *(struct blob *)to = blob;
    } else {
        memmove(to, from, schema_value_size(field));
    }
}

static void *place_values(const struct field *field, void *message, size_t count,
                          struct arena *arena)
{
    void *place = (char *)message + field->offset;
    if (!field->most)
        return place;
    struct list list = {arena_alloc(arena, count * schema_value_size(field)), count};
    memcpy(place, &list, sizeof list);
    return list.items;
}

void schema_copy(const struct schema *schema, void *to, const void *from, struct arena *arena)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        struct list values = schema_values(field, from);
        char *copies = place_values(field, to, values.count, arena);
        size_t size = schema_value_size(field);
        for (size_t i = 0; i < values.count; i++)
            copy_value(field, copies + i * size, (char *)values.items + i * size, arena);
    }
}

size_t schema_value_size(const struct field *field)
{
    switch (field->type) {
    case FIELD_BOOL:
        return sizeof(bool);
    case FIELD_BLOB:
        return sizeof(struct blob);
    case FIELD_DIGEST:
        return sizeof(struct digest);
    case FIELD_ONE:
        return field->schema()->size;
    default:
        return is_string(field) ? sizeof(char *) : sizeof(uint64_t);
    }
}

struct list schema_values(const struct field *field, const void *message)
{
    struct list list = {(char *)message + field->offset, 1};
    if (field->most)
        memcpy(&list, (const char *)message + field->offset, sizeof list);
    return list;
}

const char *schema_text(const void *value)
{
    const char *text = *(const char *const *)value;
    return text ? text : "";
}

void *schema_make_values(const struct field *field, void *message, uint64_t count,
                         struct arena *arena, struct error *error)
{
    if (field->most && count > field->most) {
        error_set(error, FAULT_USAGE, "%s has %" PRIu64 " items; the limit is %zu", field->name,
                  count, field->most);
        return NULL;
    }
    return place_values(field, message, count, arena);
}

bool schema_set_uint(const struct field *field, void *value, uint64_t number, struct error *error)
{
    if (number > field->limit)
        return error_set(error, FAULT_USAGE, "%s is %" PRIu64 "; the limit is %" PRIu64,
                         field->name, number, field->limit);
    *(uint64_t *)value = number;
    return true;
}

bool schema_set_bytes(const struct field *field, void *value, struct blob bytes,
                      struct arena *arena, struct error *error)
{
    if (field->type == FIELD_DIGEST) {
        struct cursor cursor = cursor_over(bytes.data, bytes.size);
        struct digest *digest = value;
        digest->high = cursor_number(&cursor, 8);
        digest->low = cursor_number(&cursor, 8);
        return bytes.size == 16 || error_set(error, FAULT_USAGE, "%s is not 16 bytes", field->name);
    }
    if (bytes.size > field->limit)
        return error_set(error, FAULT_USAGE, "%s has %zu bytes; the limit is %" PRIu64, field->name,
                         bytes.size, field->limit);
    if (field->type == FIELD_BLOB) {
        *(struct blob *)value = bytes;
        return true;
    }
    const char *text = arena_copy(arena, bytes.data, bytes.size);
    *(const char **)value = text;
    return strlen(text) == bytes.size ||
           error_set(error, FAULT_USAGE, "%s holds a NUL byte", field->name);
}

struct blob schema_get_bytes(const struct field *field, const void *value, uint8_t scratch[16])
{
    if (field->type == FIELD_BLOB)
        return *(const struct blob *)value;
    if (field->type == FIELD_DIGEST) {
        const struct digest *digest = value;
        uint64_t halves[2] = {byte_order_big64(digest->high), byte_order_big64(digest->low)};
        return (struct blob){memcpy(scratch, halves, sizeof halves), sizeof halves};
    }
    const char *text = schema_text(value);
    return (struct blob){(const uint8_t *)text, strlen(text)};
}
