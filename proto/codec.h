/* Messages as msgpack maps keyed by field name: the encoding of IPC. */
#pragma once

#include "lib/base/buffer.h"
#include "proto/schema.h"

/* Appends to `out`. */
void codec_encode(const struct schema *schema, const void *message, struct buffer *out);
/* Strings and lists go into `arena`; a blob points into `bytes`. */
bool codec_decode(const struct schema *schema, struct blob bytes, void *message,
                  struct arena *arena, struct error *error);
