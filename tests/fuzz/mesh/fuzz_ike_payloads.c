/* A chain of payloads. The first byte is the first payload's type. */
#include "tests/fuzz/fuzz.h"

#include "lib/base/memory.h"
#include "services/mesh/ike/payloads.h"

void fuzz_seeds(void)
{
    fuzz_seed_hex(
        "29 2a00000c 03044009 01020304 2900000c 03040001 01020304 0000000a 00000011 001f");
    fuzz_seed_hex(
        "28 22000014 000102030405060708090a0b0c0d0e0f 2e00000a 001f0000 0102 23000005 00");
    fuzz_seed_hex("23 29000009 02000000 61 2900000a 0000402f 0005 00000009 00004006 01");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct cursor input = cursor_over(bytes, size);
    uint8_t first = cursor_number(&input, 1);
    struct payloads read;
    if (!payloads_read(first, input, &read))
        return;
    struct cursor parts[] = {read.sa,   read.ke,  read.nonce, read.idi,    read.idr,
                             read.auth, read.tsi, read.tsr,   read.cookie, read.sealed};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        fuzz_assert(!parts[i].next ||
                    (parts[i].next > bytes && parts[i].next + parts[i].left <= bytes + size));
    fuzz_assert(read.nonce.left <= NONCE_SIZE_MAX && read.cookie.left <= COOKIE_SIZE_MAX);
    for (size_t i = 0; i < read.delete_count; i++)
        fuzz_assert(read.deletes[i].left % 4 == 0);
}
