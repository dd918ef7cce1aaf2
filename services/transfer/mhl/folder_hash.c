#include "services/transfer/mhl/folder_hash.h"

#include <stdlib.h>
#include <string.h>

/* A hash is kept after its length, which qsort cannot otherwise tell its comparison. */
static uint8_t *add_row(struct buffer *rows, enum hash_kind kind)
{
    size_t size = hash_size(1U << kind);
    uint8_t *row = buffer_room(rows, 1 + size);
    rows->size += 1 + size;
    *row = (uint8_t)size;
    return row + 1;
}

void folder_hash_add(struct folder_hash *folder, unsigned kinds, const char *name,
                     struct hashes content, struct hashes structure)
{
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        if (!(kinds & 1U << kind))
            continue;
        size_t size = hash_size(1U << kind);
        memcpy(add_row(&folder->content[kind], kind), hash_get(content, kind), size);
        struct hasher *hasher = hash_begin(1U << kind);
        hash_add(hasher, name, strlen(name));
        hash_add(hasher, hash_get(structure, kind), size);
        hash_end(hasher, add_row(&folder->structure[kind], kind));
    }
}

static int compare_rows(const void *a, const void *b)
{
    return memcmp(a, b, 1 + (size_t) * (const uint8_t *)a);
}

/* The specification sorts the hashes' text, which is in the same order as their bytes. */
static void hash_rows(struct buffer *rows, enum hash_kind kind, uint8_t *out)
{
    size_t size = hash_size(1U << kind);
    struct hasher *hasher = hash_begin(1U << kind);
    if (rows->size)
        qsort(rows->data, rows->size / (1 + size), 1 + size, compare_rows);
    for (size_t at = 0; at < rows->size; at += 1 + size)
        hash_add(hasher, rows->data + at + 1, size);
    hash_end(hasher, out);
    buffer_free(rows);
}

void folder_hash_end(struct folder_hash *folder, unsigned kinds, uint8_t *content,
                     uint8_t *structure)
{
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        if (kinds & 1U << kind) {
            hash_rows(&folder->content[kind], kind, content + hash_offset(kinds, kind));
            hash_rows(&folder->structure[kind], kind, structure + hash_offset(kinds, kind));
        }
    }
}
