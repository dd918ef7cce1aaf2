/* For each MESSAGE(x) in proto/messages/: `struct msg_x` and `schema_x()`. For each CALL(s, m):
 * `method_s_m`. For each EVENT(s, e): `event_s_e`. */
#pragma once

#include "lib/base/limits.h"
#include "proto/schema.h"

/* The order of the fields is part of the format, whatever padding it takes. */
#define MESSAGE(name, doc, ...)                                                \
    struct msg_##name { /* NOLINT(clang-analyzer-optin.performance.Padding) */ \
        __VA_ARGS__                                                            \
    };                                                                         \
    const struct schema *schema_##name(void);
#define EMPTY(name, doc) MESSAGE(name, doc, char unused;)
#define BOOL(name, doc) bool name;
#define UINT(name, limit, doc) uint64_t name;
#define INT(name, doc) int64_t name;
#define REAL(name, doc) double name;
#define TEXT(name, limit, doc) const char *name;
#define SECRET(name, limit, doc) const char *name;
#define PATH(name, limit, doc) const char *name;
#define BLOB(name, limit, doc) struct blob name;
#define DIGEST(name, doc) struct digest name;
#define TEXTS(name, limit, most, doc) struct strings name;
#define PATHS(name, limit, most, doc) struct strings name;
#define ONE(name, type, doc) struct msg_##type name;
#define LIST(name, type, most, doc) \
    struct {                        \
        struct msg_##type *items;   \
        size_t count;               \
    } name; /* NOLINT(bugprone-macro-parentheses): a declarator */
#define CALL(service, name, request, reply, doc) \
    extern const struct method method_##service##_##name;
#define EVENT(service, name, body, doc) extern const struct event event_##service##_##name;
#include "proto/messages/all.def"
