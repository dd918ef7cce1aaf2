/* A stream of IKE and ESP. The first byte says whether it has the prefix, and the second how many
 * bytes arrive at once. However it is cut, it must give what it gives when it comes whole. */
#include <string.h>

#include "services/mesh/dataplane/tcp_frames.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_hex("01 02 494b45544350 0008 00000000 abcd 0002 0003 ff");
    fuzz_seed_hex("00 00 0006 01020304 0001 ffff");
}

/* Writes each message again with its length. False if the stream is broken. */
static bool read_all(struct cursor stream, bool prefixed, size_t step, struct buffer *out,
                     struct arena *arena)
{
    struct tcp_frames frames = {.prefix_left = prefixed ? TCP_FRAMES_PREFIX_SIZE : 0};
    enum tcp_frames_result result = TCP_FRAMES_MORE;
    while (stream.left && result == TCP_FRAMES_MORE) {
        size_t size = step < stream.left ? step : stream.left;
        struct cursor input =
            cursor_over(arena_copy(arena, cursor_take(&stream, size), size), size);
        for (struct cursor message;
             (result = tcp_frames_next(&frames, &input, &message)) == TCP_FRAMES_MESSAGE;) {
            size_t length = TCP_FRAMES_LENGTH_SIZE + message.left;
            buffer_add(out, (uint8_t[]){(uint8_t)(length >> 8), (uint8_t)length}, 2);
            buffer_add(out, message.next, message.left);
        }
        fuzz_assert(result == TCP_FRAMES_BROKEN || !input.left);
        fuzz_assert(frames.partial.size < UINT16_MAX);
    }
    buffer_free(&frames.partial);
    return result == TCP_FRAMES_MORE;
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct cursor stream = cursor_over(bytes, size);
    bool prefixed = cursor_number(&stream, 1) & 1;
    size_t step = 1 + cursor_number(&stream, 1);
    struct buffer whole = {0}, cut = {0};
    bool good = read_all(stream, prefixed, SIZE_MAX, &whole, arena);
    fuzz_assert(read_all(stream, prefixed, step, &cut, arena) == good && whole.size == cut.size);
    if (whole.size) {
        cursor_take(&stream, prefixed ? TCP_FRAMES_PREFIX_SIZE : 0);
        fuzz_assert(whole.size <= stream.left && !memcmp(whole.data, stream.next, whole.size) &&
                    !memcmp(whole.data, cut.data, whole.size));
    }
    buffer_free(&whole);
    buffer_free(&cut);
}
