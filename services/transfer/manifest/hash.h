/* The hashes that receipts and hash lists use, and their text. No I/O. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/error.h"

/* The numbers cross the wire. The first six are those of ASC MHL, in the order of its schema. */
enum hash_kind {
    HASH_C4,
    HASH_MD5,
    HASH_SHA1,
    HASH_XXH128,
    HASH_XXH3,
    HASH_XXH64,
    HASH_XXH32,  /* of MHL 1 */
    HASH_SHA256, /* of a receipt */
    HASH_KINDS,
};

#define HASH_ASC_KINDS 0x3fU
#define HASH_BYTES_MAX 64  /* of one kind */
#define HASH_ALL_BYTES 168 /* of all kinds together */

/* Hashes of one thing. `kinds` has a bit for each, and `bytes` holds them in that order. */
struct hashes {
    unsigned kinds;
    const uint8_t *bytes;
};

const char *hash_name(enum hash_kind kind);
/* In any letter case; HASH_KINDS if there is none. */
enum hash_kind hash_named(const char *name);
size_t hash_size(unsigned kinds);
/* Where that kind is, or would be, in `bytes`. */
size_t hash_offset(unsigned kinds, enum hash_kind kind);
/* NULL if it is not among them. */
const uint8_t *hash_get(struct hashes hashes, enum hash_kind kind);
/* True if they have a kind in common, and are equal in each such kind. */
bool hash_agree(struct hashes a, struct hashes b);

struct hash_text {
    char text[91];
};
struct hash_text hash_format(enum hash_kind kind, const uint8_t *bytes);
bool hash_parse(enum hash_kind kind, const char *text, uint8_t *out);

/* Fails if OpenSSL is set to refuse one of them, as it may MD5. Ask before any but C4 and SHA-256.
 */
bool hash_check_allowed(unsigned kinds, struct error *error);
/* A hasher is for one thread at a time. */
struct hasher *hash_begin(unsigned kinds);
void hash_add(struct hasher *hasher, const void *bytes, size_t size);
/* Frees the hasher. `out` holds hash_size(kinds) bytes, or is NULL. */
void hash_end(struct hasher *hasher, uint8_t *out);
