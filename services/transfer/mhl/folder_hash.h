/* The directory hashes of ASC MHL: one of a folder's content alone, and one of its structure, which
 * also covers the names. No I/O. Start from {0}. */
#pragma once

#include "lib/base/buffer.h"
#include "services/transfer/manifest/hash.h"

struct folder_hash {
    struct buffer content[HASH_KINDS], structure[HASH_KINDS];
};

/* Adds what is in the folder, in any order. A file's structure is its content. */
void folder_hash_add(struct folder_hash *folder, unsigned kinds, const char *name,
                     struct hashes content, struct hashes structure);
/* Each holds hash_size(kinds) bytes. Frees the rest. */
void folder_hash_end(struct folder_hash *folder, unsigned kinds, uint8_t *content,
                     uint8_t *structure);
