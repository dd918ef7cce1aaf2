/* The JSON form of every message: the bodies of control requests, and the endpoint cache. */
#include <stdlib.h>

#include "proto/jsonform.h"
#include "tests/fuzz/messages.h"

static void encode(const struct schema *schema, const void *message, struct buffer *out)
{
    char *line = jsonform_line(jsonform_encode(schema, message, false));
    fuzz_assert(line);
    buffer_add(out, line, strlen(line));
    free(line);
}

static bool decode(const struct schema *schema, struct blob bytes, void *message,
                   struct arena *arena, struct error *error)
{
    return jsonform_parse(schema, bytes.data, bytes.size, message, arena, error);
}

void fuzz_seeds(void)
{
    messages_seed(encode);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    messages_try(encode, decode, bytes, size, arena);
}
