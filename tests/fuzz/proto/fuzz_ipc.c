/* The msgpack form of every message: the envelope, calls, replies, events and handoffs. */
#include "proto/codec.h"
#include "tests/fuzz/messages.h"

void fuzz_seeds(void)
{
    messages_seed(codec_encode);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    messages_try(codec_encode, codec_decode, bytes, size, arena);
}
