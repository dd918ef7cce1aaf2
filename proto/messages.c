/* Expands the declarations into the tables that proto/schema.h describes. */
#include "proto/messages.h"

#define FIELD(name, doc, type, limit, most, schema) \
    {#name, doc, type, offsetof(self, name), limit, most, schema},
#define MESSAGE(name, doc, ...)                                                 \
    const struct schema *schema_##name(void)                                    \
    {                                                                           \
        typedef struct msg_##name self;                                         \
        static const struct field fields[] = {__VA_ARGS__{0}};                  \
        static const struct schema schema = {#name, doc, sizeof(self), fields}; \
        return &schema;                                                         \
    }
#define EMPTY(name, doc) MESSAGE(name, doc, )
#define BOOL(name, doc) FIELD(name, doc, FIELD_BOOL, 0, 0, NULL)
#define UINT(name, limit, doc) FIELD(name, doc, FIELD_UINT, limit, 0, NULL)
#define INT(name, doc) FIELD(name, doc, FIELD_INT, 0, 0, NULL)
#define REAL(name, doc) FIELD(name, doc, FIELD_REAL, 0, 0, NULL)
#define TEXT(name, limit, doc) FIELD(name, doc, FIELD_TEXT, limit, 0, NULL)
#define SECRET(name, limit, doc) FIELD(name, doc, FIELD_SECRET, limit, 0, NULL)
#define PATH(name, limit, doc) FIELD(name, doc, FIELD_PATH, limit, 0, NULL)
#define BLOB(name, limit, doc) FIELD(name, doc, FIELD_BLOB, limit, 0, NULL)
#define DIGEST(name, doc) FIELD(name, doc, FIELD_DIGEST, 0, 0, NULL)
#define TEXTS(name, limit, most, doc) FIELD(name, doc, FIELD_TEXT, limit, most, NULL)
#define PATHS(name, limit, most, doc) FIELD(name, doc, FIELD_PATH, limit, most, NULL)
#define ONE(name, type, doc) FIELD(name, doc, FIELD_ONE, 0, 0, schema_##type)
#define LIST(name, type, most, doc) FIELD(name, doc, FIELD_ONE, 0, most, schema_##type)
/* The service "any" is spelt "*" in the table. */
#define CALL(service, name, request, reply, doc)                                    \
    const struct method method_##service##_##name = {SERVICE_##service, #name, doc, \
                                                     schema_##request, schema_##reply};
#define EVENT(service, name, body, doc) \
    const struct event event_##service##_##name = {#service, #name, doc, schema_##body};
#define SERVICE_any "*"
#define SERVICE_supervisor "supervisor"
#define SERVICE_hooks "hooks"
#define SERVICE_discovery "discovery"
#define SERVICE_router "router"
#define SERVICE_gateway "gateway"
#define SERVICE_transfer "transfer"
#define SERVICE_mesh "mesh"
#include "proto/messages/all.def"

#define MESSAGE(name, ...) schema_##name,
#define EMPTY(name, doc) schema_##name,
const struct schema *(*const schema_messages[])(void) = {
#include "proto/messages/all.def"
    NULL};

#define CALL(service, name, ...) &method_##service##_##name,
const struct method *const schema_methods[] = {
#include "proto/messages/all.def"
    NULL};

#define EVENT(service, name, ...) &event_##service##_##name,
const struct event *const schema_events[] = {
#include "proto/messages/all.def"
    NULL};
