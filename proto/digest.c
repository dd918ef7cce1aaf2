#include "proto/digest.h"

#include <xxhash.h>

#ifdef HAVE_XXH_DISPATCH
/* Picks AVX2 or AVX-512 at run time; other processors have their vectors built in. */
#include <xxh_x86dispatch.h>
#endif

#include "lib/base/byte_order.h"
#include "lib/base/text.h"

struct digest digest_of(const void *bytes, size_t size)
{
    XXH128_hash_t hash = XXH3_128bits(bytes, size);
    return (struct digest){hash.low64, hash.high64};
}

void digest_add_chunk(struct digest *file, uint64_t offset, uint64_t size, struct digest chunk)
{
    uint64_t placed[] = {byte_order_big64(offset), byte_order_big64(size),
                         byte_order_big64(chunk.high), byte_order_big64(chunk.low)};
    struct digest term = digest_of(placed, sizeof placed);
    file->low += term.low;
    file->high += term.high;
}

struct digest_text digest_format(struct digest digest)
{
    struct digest_text out;
    uint64_t halves[] = {byte_order_big64(digest.high), byte_order_big64(digest.low)};
    text_hex(out.text, halves, sizeof halves);
    return out;
}
