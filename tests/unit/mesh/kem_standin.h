/* Takes the place of kem.c at link time, so that the exchanges around ML-KEM are tested with any
 * OpenSSL. It has ML-KEM's sizes and no secrecy. `make interop` tests the real one. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/kem.h"

struct kem {
    uint8_t number;
};

static uint8_t kem_standin_count;

bool kem_is_available(void)
{
    return true;
}

struct kem *kem_new(uint8_t key[KEM_KEY_SIZE])
{
    struct kem *kem = memory_zeroed(sizeof *kem);
    memset(key, kem->number = ++kem_standin_count, KEM_KEY_SIZE);
    return kem;
}

void kem_free(struct kem *kem)
{
    free(kem);
}

bool kem_encapsulate(struct cursor key, uint8_t ciphertext[KEM_CIPHERTEXT_SIZE],
                     uint8_t shared[KEX_SECRET_SIZE])
{
    if (key.left != KEM_KEY_SIZE)
        return false;
    memset(ciphertext, ++kem_standin_count, KEM_CIPHERTEXT_SIZE);
    memset(shared, key.next[0] + ciphertext[0], KEX_SECRET_SIZE);
    return true;
}

bool kem_decapsulate(struct kem *kem, struct cursor ciphertext, uint8_t shared[KEX_SECRET_SIZE])
{
    if (ciphertext.left != KEM_CIPHERTEXT_SIZE)
        return false;
    memset(shared, kem->number + ciphertext.next[0], KEX_SECRET_SIZE);
    return true;
}
