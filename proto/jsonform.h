/* Messages as JSON objects: for --json, for debugging, and for the bodies of control requests.
 * Strings are escaped as text_escape says; blobs and digests are hex. */
#pragma once

#include <jansson.h>

#include "proto/schema.h"

/* The caller owns the result. */
json_t *jsonform_encode(const struct schema *schema, const void *message, bool hide_secrets);
bool jsonform_decode(const struct schema *schema, const json_t *object, void *message,
                     struct arena *arena, struct error *error);

/* A JSON string for any bytes. */
json_t *jsonform_string(const char *bytes);
/* One line of ASCII, to be freed. Takes over `json`. */
char *jsonform_line(json_t *json);
/* Parses and decodes. */
bool jsonform_parse(const struct schema *schema, const void *text, size_t size, void *message,
                    struct arena *arena, struct error *error);
