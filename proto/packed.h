/* Messages as their fields in order, with no names: the compact encoding of frames, journals,
 * tickets and beacons.
 *
 * A bool or uint is a LEB128 varint, an int is zigzag first, and a real is its IEEE bits as a
 * varint. Strings, blobs, digests and nested messages are a varint length and their bytes. A list
 * is a varint count and its items. A message may end early or carry more than the reader knows. */
#pragma once

#include "lib/base/buffer.h"
#include "proto/schema.h"

/* Appends to `out`. */
void packed_encode(const struct schema *schema, const void *message, struct buffer *out);
/* Strings and lists go into `arena`; a blob points into `bytes`. */
bool packed_decode(const struct schema *schema, struct blob bytes, void *message,
                   struct arena *arena, struct error *error);
