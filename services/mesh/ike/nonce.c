#include "services/mesh/ike/nonce.h"

#include <string.h>

struct nonce nonce_copy(struct cursor bytes)
{
    struct nonce copy = {.size = bytes.left};
    cursor_copy(&bytes, copy.bytes, copy.size);
    return copy;
}

struct cursor nonce_bytes(const struct nonce *nonce)
{
    return cursor_over(nonce->bytes, nonce->size);
}

void nonce_write(struct draft *draft, const struct nonce *nonce)
{
    draft_payload(draft, PAYLOAD_NONCE);
    draft_bytes(draft, nonce->bytes, nonce->size);
}

bool nonce_is_lower(struct cursor a, struct cursor b)
{
    int order = memcmp(a.next, b.next, a.left < b.left ? a.left : b.left);
    return order ? order < 0 : a.left < b.left;
}

struct cursor nonce_lower(struct cursor a, struct cursor b)
{
    return nonce_is_lower(a, b) ? a : b;
}
