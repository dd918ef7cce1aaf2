#include "proto/codec.h"

#include <msgpack.h>
#include <string.h>

#include "lib/base/cursor.h"

static int append(void *buffer, const char *bytes, size_t size)
{
    buffer_add(buffer, bytes, size);
    return 0;
}

static void pack_message(msgpack_packer *packer, const struct schema *schema, const void *message);

static void pack_value(msgpack_packer *packer, const struct field *field, const void *value)
{
    uint8_t scratch[16];
    struct blob bytes;
    switch (field->type) {
    case FIELD_BOOL:
        (*(const bool *)value ? msgpack_pack_true : msgpack_pack_false)(packer);
        break;
    case FIELD_UINT:
        msgpack_pack_uint64(packer, *(const uint64_t *)value);
        break;
    case FIELD_INT:
        msgpack_pack_int64(packer, *(const int64_t *)value);
        break;
    case FIELD_REAL:
        msgpack_pack_double(packer, *(const double *)value);
        break;
    case FIELD_TEXT:
    case FIELD_SECRET:
        bytes = schema_get_bytes(field, value, scratch);
        msgpack_pack_str_with_body(packer, bytes.data, bytes.size);
        break;
    case FIELD_ONE:
        pack_message(packer, field->schema(), value);
        break;
    default:
        bytes = schema_get_bytes(field, value, scratch);
        msgpack_pack_bin_with_body(packer, bytes.data, bytes.size);
    }
}

static void pack_message(msgpack_packer *packer, const struct schema *schema, const void *message)
{
    size_t count = 0;
    while (schema->fields[count].name)
        count++;
    msgpack_pack_map(packer, count);
    for (const struct field *field = schema->fields; field->name; field++) {
        msgpack_pack_str_with_body(packer, field->name, strlen(field->name));
        struct list values = schema_values(field, message);
        if (field->most)
            msgpack_pack_array(packer, values.count);
        for (size_t i = 0; i < values.count; i++)
            pack_value(packer, field, (char *)values.items + i * schema_value_size(field));
    }
}

void codec_encode(const struct schema *schema, const void *message, struct buffer *out)
{
    msgpack_packer packer;
    msgpack_packer_init(&packer, out, append);
    pack_message(&packer, schema, message);
}

/* Steps over one object's own bytes, and returns how many objects it claims to hold. */
static uint64_t skip_object(struct cursor *cursor)
{
    /* From 0xc0 on: the width of the length field, and the bytes that follow besides. */
    static const uint8_t width[32] = {0, 0, 0, 0, 1, 2, 4, 1, 2, 4, 0, 0, 0, 0, 0, 0,
                                      0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4};
    static const uint8_t fixed[32] = {0, 0, 0, 0, 0, 0, 0, 1, 1,  1, 4, 8, 1, 2, 4, 8,
                                      1, 2, 4, 8, 2, 3, 5, 9, 17, 0, 0, 0, 0, 0, 0, 0};
    uint64_t tag = cursor_number(cursor, 1);
    if (tag < 0x80 || tag >= 0xe0)
        return 0;
    if (tag < 0xa0)
        return (tag & 15) * (tag < 0x90 ? 2 : 1);
    uint64_t length = tag < 0xc0 ? tag & 31 : cursor_number(cursor, width[tag - 0xc0]);
    if (tag >= 0xdc)
        return length * (tag >= 0xde ? 2 : 1);
    cursor_take(cursor, length + (tag < 0xc0 ? 0 : fixed[tag - 0xc0]));
    return 0;
}

/* msgpack-c allocates for whatever count a header claims, so five bytes could reserve gigabytes.
 * This checks first that the bytes are exactly one object, with all that it claims. */
static bool is_one_object(struct blob bytes)
{
    struct cursor cursor = cursor_over(bytes.data, bytes.size);
    uint64_t owed = 1;
    while (owed && owed <= cursor.left)
        owed += skip_object(&cursor) - 1;
    return !owed && !cursor.failed && !cursor.left;
}

static bool unpack_message(const msgpack_object *map, const struct schema *schema, void *message,
                           struct arena *arena, struct error *error);

static bool unpack_value(const msgpack_object *object, const struct field *field, void *value,
                         struct arena *arena, struct error *error)
{
    enum field_type type = field->type;
    bool natural = object->type == MSGPACK_OBJECT_POSITIVE_INTEGER;
    bool integer = object->type == MSGPACK_OBJECT_NEGATIVE_INTEGER ||
                   (natural && object->via.u64 <= INT64_MAX);
    bool real = object->type == MSGPACK_OBJECT_FLOAT64 || object->type == MSGPACK_OBJECT_FLOAT32;
    if (type == FIELD_ONE)
        return unpack_message(object, field->schema(), value, arena, error);
    if (type == FIELD_UINT && natural)
        return schema_set_uint(field, value, object->via.u64, error);
    if (type >= FIELD_TEXT &&
        (object->type == MSGPACK_OBJECT_STR || object->type == MSGPACK_OBJECT_BIN)) {
        struct blob bytes = {(const uint8_t *)object->via.bin.ptr, object->via.bin.size};
        return schema_set_bytes(field, value, bytes, arena, error);
    }
    if (type == FIELD_BOOL && object->type == MSGPACK_OBJECT_BOOLEAN)
        *(bool *)value = object->via.boolean;
    else if (type == FIELD_INT && integer)
        *(int64_t *)value = object->via.i64;
    else if (type == FIELD_REAL && (real || integer))
        *(double *)value = real ? object->via.f64 : (double)object->via.i64;
    else
        return error_set(error, FAULT_USAGE, "%s has the wrong type", field->name);
    return true;
}

static bool unpack_field(const msgpack_object *object, const struct field *field, void *message,
                         struct arena *arena, struct error *error)
{
    if (field->most && object->type != MSGPACK_OBJECT_ARRAY)
        return error_set(error, FAULT_USAGE, "%s is not a list", field->name);
    size_t count = field->most ? object->via.array.size : 1;
    const msgpack_object *items = field->most ? object->via.array.ptr : object;
    char *values = schema_make_values(field, message, count, arena, error);
    for (size_t i = 0; values && i < count; i++) {
        if (!unpack_value(&items[i], field, values + i * schema_value_size(field), arena, error))
            return false;
    }
    return values != NULL;
}

static const msgpack_object *find(const msgpack_object_map *map, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < map->size; i++) {
        const msgpack_object *key = &map->ptr[i].key;
        if (key->type == MSGPACK_OBJECT_STR && key->via.str.size == length &&
            memcmp(key->via.str.ptr, name, length) == 0)
            return &map->ptr[i].val;
    }
    return NULL;
}

static bool unpack_message(const msgpack_object *map, const struct schema *schema, void *message,
                           struct arena *arena, struct error *error)
{
    schema_clear(schema, message);
    if (map->type != MSGPACK_OBJECT_MAP)
        return error_set(error, FAULT_USAGE, "%s is not a map", schema->name);
    for (const struct field *field = schema->fields; field->name; field++) {
        const msgpack_object *object = find(&map->via.map, field->name);
        if (object && !unpack_field(object, field, message, arena, error))
            return false;
    }
    return true;
}

bool codec_decode(const struct schema *schema, struct blob bytes, void *message,
                  struct arena *arena, struct error *error)
{
    schema_clear(schema, message);
    if (!bytes.size)
        return true;
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    bool ok = is_one_object(bytes) &&
              msgpack_unpack_next(&unpacked, (const char *)bytes.data, bytes.size, NULL) ==
                  MSGPACK_UNPACK_SUCCESS;
    ok = ok ? unpack_message(&unpacked.data, schema, message, arena, error)
            : error_set(error, FAULT_USAGE, "%s is not valid msgpack", schema->name);
    msgpack_unpacked_destroy(&unpacked);
    return ok;
}
