#include "proto/jsonform.h"

#include <math.h>
#include <string.h>

#include "lib/base/text.h"

json_t *jsonform_string(const char *bytes)
{
    struct arena arena = {0};
    json_t *string = json_string(text_escape(&arena, bytes));
    arena_free(&arena);
    return string;
}

static json_t *encode_hex(const struct field *field, const void *value)
{
    uint8_t scratch[16];
    struct blob bytes = schema_get_bytes(field, value, scratch);
    struct arena arena = {0};
    char *hex = arena_alloc(&arena, bytes.size * 2 + 1);
    text_hex(hex, bytes.data, bytes.size);
    json_t *string = json_string(hex);
    arena_free(&arena);
    return string;
}

static json_t *encode_value(const struct field *field, const void *value, bool hide_secrets)
{
    switch (field->type) {
    case FIELD_BOOL:
        return json_boolean(*(const bool *)value);
    case FIELD_UINT:
    case FIELD_INT:
        return json_integer(*(const int64_t *)value);
    case FIELD_REAL:
        return isfinite(*(const double *)value) ? json_real(*(const double *)value) : json_null();
    case FIELD_BLOB:
    case FIELD_DIGEST:
        return encode_hex(field, value);
    case FIELD_ONE:
        return jsonform_encode(field->schema(), value, hide_secrets);
    default:
        return jsonform_string(hide_secrets && field->type == FIELD_SECRET ? "(hidden)"
                                                                           : schema_text(value));
    }
}

json_t *jsonform_encode(const struct schema *schema, const void *message, bool hide_secrets)
{
    json_t *object = json_object();
    for (const struct field *field = schema->fields; field->name; field++) {
        struct list values = schema_values(field, message);
        json_t *json = field->most ? json_array() : encode_value(field, values.items, hide_secrets);
        for (size_t i = 0; field->most && i < values.count; i++) {
            const void *value = (char *)values.items + i * schema_value_size(field);
            json_array_append_new(json, encode_value(field, value, hide_secrets));
        }
        json_object_set_new(object, field->name, json);
    }
    return object;
}

static bool decode_string(const struct field *field, const char *text, void *value,
                          struct arena *arena, struct error *error)
{
    struct blob bytes;
    if (field->type == FIELD_BLOB || field->type == FIELD_DIGEST) {
        uint8_t *data = arena_alloc(arena, strlen(text) / 2);
        bytes = (struct blob){data, strlen(text) / 2};
        if (!text_unhex(data, bytes.size, text))
            return error_set(error, FAULT_USAGE, "%s is not hex", field->name);
    } else {
        const char *plain = text_unescape(arena, text);
        bytes = (struct blob){(const uint8_t *)plain, strlen(plain)};
    }
    return schema_set_bytes(field, value, bytes, arena, error);
}

static bool decode_value(const struct field *field, const json_t *json, void *value,
                         struct arena *arena, struct error *error)
{
    enum field_type type = field->type;
    if (type == FIELD_ONE)
        return jsonform_decode(field->schema(), json, value, arena, error);
    if (type >= FIELD_TEXT && json_is_string(json))
        return decode_string(field, json_string_value(json), value, arena, error);
    if (type == FIELD_UINT && json_is_integer(json) && json_integer_value(json) >= 0)
        return schema_set_uint(field, value, (uint64_t)json_integer_value(json), error);
    if (type == FIELD_BOOL && json_is_boolean(json))
        *(bool *)value = json_is_true(json);
    else if (type == FIELD_INT && json_is_integer(json))
        *(int64_t *)value = json_integer_value(json);
    else if (type == FIELD_REAL && json_is_number(json))
        *(double *)value = json_number_value(json);
    else
        return error_set(error, FAULT_USAGE, "%s has the wrong type", field->name);
    return true;
}

static bool decode_field(const struct field *field, const json_t *json, void *message,
                         struct arena *arena, struct error *error)
{
    if (field->most && !json_is_array(json))
        return error_set(error, FAULT_USAGE, "%s is not a list", field->name);
    size_t count = field->most ? json_array_size(json) : 1;
    char *values = schema_make_values(field, message, count, arena, error);
    for (size_t i = 0; values && i < count; i++) {
        const json_t *item = field->most ? json_array_get(json, i) : json;
        if (!decode_value(field, item, values + i * schema_value_size(field), arena, error))
            return false;
    }
    return values != NULL;
}

bool jsonform_decode(const struct schema *schema, const json_t *object, void *message,
                     struct arena *arena, struct error *error)
{
    schema_clear(schema, message);
    if (!json_is_object(object))
        return error_set(error, FAULT_USAGE, "%s is not a JSON object", schema->name);
    for (const struct field *field = schema->fields; field->name; field++) {
        const json_t *json = json_object_get(object, field->name);
        if (json && !json_is_null(json) && !decode_field(field, json, message, arena, error))
            return false;
    }
    return true;
}

char *jsonform_line(json_t *json)
{
    char *line = json_dumps(json, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    json_decref(json);
    return line;
}

bool jsonform_parse(const struct schema *schema, const void *text, size_t size, void *message,
                    struct arena *arena, struct error *error)
{
    json_error_t problem;
    json_t *json = json_loadb(size ? text : "", size, 0, &problem);
    if (!json)
        return error_set(error, FAULT_USAGE, "not valid JSON: %s", problem.text);
    bool ok = jsonform_decode(schema, json, message, arena, error);
    json_decref(json);
    return ok;
}
