#include "services/transfer/manifest/hash.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#endif

#include "lib/base/memory.h"
#include "lib/base/text.h"

/* A C4 ID (SMPTE ST 2114) is "c4", then a SHA-512 as a number in base 58. */
#define C4_DIGITS "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
#define C4_BASE 58
#define C4_LENGTH 90

static const struct {
    const char *name;
    size_t size;
    const EVP_MD *(*algorithm)(void); /* NULL for xxHash */
} table[HASH_KINDS] = {
    [HASH_C4] = {"c4", 64, EVP_sha512},   [HASH_MD5] = {"md5", 16, EVP_md5},
    [HASH_SHA1] = {"sha1", 20, EVP_sha1}, [HASH_XXH128] = {"xxh128", 16, NULL},
    [HASH_XXH3] = {"xxh3", 8, NULL},      [HASH_XXH64] = {"xxh64", 8, NULL},
    [HASH_XXH32] = {"xxh32", 4, NULL},    [HASH_SHA256] = {"sha256", 32, EVP_sha256},
};

struct hasher {
    unsigned kinds;
    EVP_MD_CTX *digests[HASH_KINDS];
    XXH3_state_t *xxh3; /* gives both of its widths */
    XXH64_state_t *xxh64;
    XXH32_state_t *xxh32;
};

const char *hash_name(enum hash_kind kind)
{
    return table[kind].name;
}

enum hash_kind hash_named(const char *name)
{
    enum hash_kind kind = 0;
    while (kind < HASH_KINDS && strcasecmp(name, table[kind].name) != 0)
        kind++;
    return kind;
}

size_t hash_offset(unsigned kinds, enum hash_kind kind)
{
    size_t offset = 0;
    for (unsigned earlier = 0; earlier < kind; earlier++)
        offset += kinds & 1U << earlier ? table[earlier].size : 0;
    return offset;
}

size_t hash_size(unsigned kinds)
{
    return hash_offset(kinds, HASH_KINDS);
}

const uint8_t *hash_get(struct hashes hashes, enum hash_kind kind)
{
    return hashes.kinds & 1U << kind ? hashes.bytes + hash_offset(hashes.kinds, kind) : NULL;
}

bool hash_agree(struct hashes a, struct hashes b)
{
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        const uint8_t *x = hash_get(a, kind), *y = hash_get(b, kind);
        if (x && y && memcmp(x, y, table[kind].size) != 0)
            return false;
    }
    return a.kinds & b.kinds;
}

struct hash_text hash_format(enum hash_kind kind, const uint8_t *bytes)
{
    struct hash_text out = {"c4"};
    if (kind != HASH_C4) {
        text_hex(out.text, bytes, table[kind].size);
        return out;
    }
    uint8_t number[HASH_BYTES_MAX];
    memcpy(number, bytes, sizeof number);
    for (size_t place = C4_LENGTH; place-- > 2;) {
        unsigned rest = 0;
        for (size_t i = 0; i < sizeof number; i++) {
            rest = rest << 8 | number[i];
            number[i] = (uint8_t)(rest / C4_BASE);
            rest %= C4_BASE;
        }
        out.text[place] = C4_DIGITS[rest];
    }
    return out;
}

bool hash_parse(enum hash_kind kind, const char *text, uint8_t *out)
{
    static const char digits[] = C4_DIGITS;
    if (kind != HASH_C4)
        return text_unhex(out, table[kind].size, text);
    if (strncmp(text, "c4", 2) != 0 || strspn(text, digits) != C4_LENGTH || text[C4_LENGTH])
        return false;
    memset(out, 0, HASH_BYTES_MAX);
    for (text += 2; *text; text++) {
        unsigned carry = (unsigned)(strchr(digits, *text) - digits);
        for (size_t i = HASH_BYTES_MAX; i--; carry >>= 8) {
            carry += out[i] * C4_BASE;
            out[i] = (uint8_t)carry;
        }
        if (carry)
            return false;
    }
    return true;
}

bool hash_check_allowed(unsigned kinds, struct error *error)
{
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        uint8_t out[HASH_BYTES_MAX];
        if (kinds & 1U << kind && table[kind].algorithm &&
            !EVP_Digest("", 0, out, NULL, table[kind].algorithm(), NULL))
            return error_fail(error, CAUSE_OTHER, "OpenSSL is set to refuse %s", table[kind].name);
    }
    return true;
}

struct hasher *hash_begin(unsigned kinds)
{
    struct hasher *hasher = memory_zeroed(sizeof *hasher);
    hasher->kinds = kinds;
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        if (!(kinds & 1U << kind) || !table[kind].algorithm)
            continue;
        hasher->digests[kind] = EVP_MD_CTX_new();
        if (!EVP_DigestInit_ex(hasher->digests[kind], table[kind].algorithm(), NULL))
            abort();
    }
    if (kinds & (1U << HASH_XXH128 | 1U << HASH_XXH3))
        XXH3_128bits_reset(hasher->xxh3 = XXH3_createState());
    if (kinds & 1U << HASH_XXH64)
        XXH64_reset(hasher->xxh64 = XXH64_createState(), 0);
    if (kinds & 1U << HASH_XXH32)
        XXH32_reset(hasher->xxh32 = XXH32_createState(), 0);
    return hasher;
}

void hash_add(struct hasher *hasher, const void *bytes, size_t size)
{
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        if (hasher->digests[kind])
            EVP_DigestUpdate(hasher->digests[kind], bytes, size);
    }
    if (hasher->xxh3)
        XXH3_128bits_update(hasher->xxh3, bytes, size);
    if (hasher->xxh64)
        XXH64_update(hasher->xxh64, bytes, size);
    if (hasher->xxh32)
        XXH32_update(hasher->xxh32, bytes, size);
}

static void finish(const struct hasher *hasher, enum hash_kind kind, uint8_t *out)
{
    if (kind == HASH_XXH128)
        XXH128_canonicalFromHash((void *)out, XXH3_128bits_digest(hasher->xxh3));
    else if (kind == HASH_XXH3)
        XXH64_canonicalFromHash((void *)out, XXH3_64bits_digest(hasher->xxh3));
    else if (kind == HASH_XXH64)
        XXH64_canonicalFromHash((void *)out, XXH64_digest(hasher->xxh64));
    else if (kind == HASH_XXH32)
        XXH32_canonicalFromHash((void *)out, XXH32_digest(hasher->xxh32));
    else
        EVP_DigestFinal_ex(hasher->digests[kind], out, NULL);
}

void hash_end(struct hasher *hasher, uint8_t *out)
{
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        if (out && hasher->kinds & 1U << kind)
            finish(hasher, kind, out + hash_offset(hasher->kinds, kind));
        EVP_MD_CTX_free(hasher->digests[kind]);
    }
    XXH3_freeState(hasher->xxh3);
    XXH64_freeState(hasher->xxh64);
    XXH32_freeState(hasher->xxh32);
    free(hasher);
}
