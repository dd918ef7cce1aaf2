/* How a message is described to the codecs. proto/messages/ declares each message once; the structs
 * (messages.h), these descriptions, the three encodings and the reference page come from there.
 *
 * A field that is absent decodes as zero, "" or an empty list, and an unknown one is ignored, so a
 * message may gain fields at its end. When encoding, a NULL string is "". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/arena.h"
#include "lib/base/buffer.h"
#include "lib/base/error.h"

/* XXH3-128. */
struct digest {
    uint64_t low, high;
};

struct strings {
    const char **items;
    size_t count;
};

/* The layout of every list field. */
struct list {
    void *items;
    size_t count;
};

enum field_type {
    FIELD_BOOL,
    FIELD_UINT,   /* uint64_t, at most `limit` */
    FIELD_INT,    /* int64_t */
    FIELD_REAL,   /* double */
    FIELD_TEXT,   /* const char *, at most `limit` bytes */
    FIELD_SECRET, /* text that a tap does not show */
    FIELD_PATH,   /* like text, but any bytes other than NUL; msgpack bin */
    FIELD_BLOB,   /* struct blob, at most `limit` bytes */
    FIELD_DIGEST, /* struct digest */
    FIELD_ONE,    /* a message */
};

struct field {
    const char *name, *doc;
    enum field_type type;
    size_t offset;
    uint64_t limit;
    size_t most; /* a list of at most so many; 0 for a single value */
    const struct schema *(*schema)(void);
};

struct schema {
    const char *name, *doc;
    size_t size;
    const struct field *fields; /* ends with a NULL name */
};

struct method {
    const char *service; /* "*" if every service has it */
    const char *name, *doc;
    const struct schema *(*request)(void);
    const struct schema *(*reply)(void);
};

/* An event carries a service's whole view of something, so the newest one is the snapshot. */
struct event {
    const char *service, *name, *doc;
    const struct schema *(*body)(void);
};

/* Each ends with NULL. */
extern const struct schema *(*const schema_messages[])(void);
extern const struct method *const schema_methods[];
extern const struct event *const schema_events[];

const struct method *schema_find_method(const char *service, const char *name);
/* Sets every field to what its absence means. */
void schema_clear(const struct schema *schema, void *message);
/* A deep copy into `arena`. */
void schema_copy(const struct schema *schema, void *to, const void *from, struct arena *arena);

/* For the codecs. A `value` is one element: the field itself, or an item of its list. */
size_t schema_value_size(const struct field *field);
struct list schema_values(const struct field *field, const void *message);
const char *schema_text(const void *value);
/* Makes room for `count` values in the field and returns the first, or NULL past the limit. */
void *schema_make_values(const struct field *field, void *message, uint64_t count,
                         struct arena *arena, struct error *error);
bool schema_set_uint(const struct field *field, void *value, uint64_t number, struct error *error);
/* Sets a string, blob or digest. A blob is not copied. */
bool schema_set_bytes(const struct field *field, void *value, struct blob bytes,
                      struct arena *arena, struct error *error);
/* The bytes of a string, blob or digest; a digest is written, big-endian, into `scratch`. */
struct blob schema_get_bytes(const struct field *field, const void *value, uint8_t scratch[16]);
