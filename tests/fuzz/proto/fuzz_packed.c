/* The packed form of every message. */
#include "proto/packed.h"
#include "tests/fuzz/messages.h"

void fuzz_seeds(void)
{
    messages_seed(packed_encode);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    messages_try(packed_encode, packed_decode, bytes, size, arena);
}
