#include "proto/packed.h"

#include <string.h>

#include "lib/base/cursor.h"

/* The length is known only after the message is encoded, so it is appended and then moved to the
 * front. */
static void encode_nested(const struct schema *schema, const void *message, struct buffer *out)
{
    size_t start = out->size;
    packed_encode(schema, message, out);
    size_t size = out->size - start;
    buffer_add_varint(out, size);
    uint8_t prefix[10];
    size_t width = out->size - start - size;
    memcpy(prefix, out->data + start + size, width);
    memmove(out->data + start + width, out->data + start, size);
    memcpy(out->data + start, prefix, width);
}

static void encode_value(const struct field *field, const void *value, struct buffer *out)
{
    if (field->type == FIELD_BOOL) {
        buffer_add_varint(out, *(const bool *)value);
    } else if (field->type < FIELD_TEXT) {
        uint64_t bits;
        memcpy(&bits, value, sizeof bits);
        buffer_add_varint(out, field->type == FIELD_INT ? bits << 1 ^ -(bits >> 63) : bits);
    } else if (field->type == FIELD_ONE) {
        encode_nested(field->schema(), value, out);
    } else {
        uint8_t scratch[16];
        struct blob bytes = schema_get_bytes(field, value, scratch);
        buffer_add_varint(out, bytes.size);
        buffer_add(out, bytes.data, bytes.size);
    }
}

void packed_encode(const struct schema *schema, const void *message, struct buffer *out)
{
    for (const struct field *field = schema->fields; field->name; field++) {
        struct list values = schema_values(field, message);
        if (field->most)
            buffer_add_varint(out, values.count);
        for (size_t i = 0; i < values.count; i++)
            encode_value(field, (char *)values.items + (i ? i * schema_value_size(field) : 0), out);
    }
}

static bool decode_value(const struct field *field, struct cursor *cursor, void *value,
                         struct arena *arena, struct error *error)
{
    uint64_t number = cursor_varint(cursor);
    struct blob bytes = {0};
    if (field->type >= FIELD_TEXT)
        bytes = (struct blob){cursor_take(cursor, number), number};
    if (cursor->failed)
        return error_set(error, FAULT_USAGE, "%s is cut short", field->name);
    switch (field->type) {
    case FIELD_BOOL:
        *(bool *)value = number != 0;
        return true;
    case FIELD_UINT:
        return schema_set_uint(field, value, number, error);
    case FIELD_INT:
        *(int64_t *)value = (int64_t)(number >> 1 ^ -(number & 1));
        return true;
    case FIELD_REAL:
        memcpy(value, &number, sizeof number);
        return true;
    case FIELD_ONE:
        return packed_decode(field->schema(), bytes, value, arena, error);
    default:
        return schema_set_bytes(field, value, bytes, arena, error);
    }
}

bool packed_decode(const struct schema *schema, struct blob bytes, void *message,
                   struct arena *arena, struct error *error)
{
    struct cursor cursor = cursor_over(bytes.data, bytes.size);
    schema_clear(schema, message);
    for (const struct field *field = schema->fields; field->name && cursor.left; field++) {
        uint64_t count = field->most ? cursor_varint(&cursor) : 1;
        if (cursor.failed || count > cursor.left)
            return error_set(error, FAULT_USAGE, "%s is cut short", field->name);
        char *values = schema_make_values(field, message, count, arena, error);
        if (!values)
            return false;
        for (size_t i = 0; i < count; i++) {
            char *value = values + (i ? i * schema_value_size(field) : 0);
            if (!decode_value(field, &cursor, value, arena, error))
                return false;
        }
    }
    return true;
}
