/* Authentic fragments, each given as its number, the total and two bytes of size. */
#include "tests/fuzz/fuzz.h"

#include <string.h>

#include "services/mesh/ike/sk_payload.h"

void fuzz_seeds(void)
{
    fuzz_seed_hex("0203 0010 0103 0200 0303 0001");
    fuzz_seed_hex("0102 3000 0202 3000 0104 0000");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    static uint8_t plain[IKE_MESSAGE_SIZE_MAX], space[IKE_MESSAGE_SIZE_MAX];
    struct sk_payload_fragments fragments = {0};
    for (struct cursor input = cursor_over(bytes, size); input.left >= 4;) {
        struct sk_payload part = {.number = cursor_number(&input, 1)};
        part.total = cursor_number(&input, 1);
        part.plain = cursor_over(plain, cursor_number(&input, 2) % sizeof plain);
        if (!part.number || part.number > part.total || part.total > IKE_FRAGMENTS_MAX)
            continue; /* as sk_payload_open has it */
        part.first = part.number;
        memset(plain, (int)part.number, part.plain.left);
        if (sk_payload_reassemble(&fragments, &part, space)) {
            fuzz_assert(part.first == 1);
            for (size_t i = 1; i < part.plain.left; i++)
                fuzz_assert(space[i - 1] <= space[i]);
        }
        fuzz_assert(fragments.bytes.size <= IKE_MESSAGE_SIZE_MAX);
    }
    sk_payload_clear(&fragments);
}
