#include "services/mesh/dataplane/tcp_frames.h"

#include "services/mesh/forward/big_endian.h"

static bool take_prefix(struct tcp_frames *frames, struct cursor *input)
{
    for (; frames->prefix_left && input->left; frames->prefix_left--) {
        char expected = TCP_FRAMES_PREFIX[TCP_FRAMES_PREFIX_SIZE - frames->prefix_left];
        if (cursor_number(input, 1) != (uint8_t)expected)
            return false;
    }
    return true;
}

/* Whether `partial` now has `size` bytes. */
static bool fill(struct buffer *partial, struct cursor *input, size_t size)
{
    size_t wanted = size > partial->size ? size - partial->size : 0;
    size_t taken = wanted < input->left ? wanted : input->left;
    if (taken)
        buffer_add(partial, cursor_take(input, taken), taken);
    return taken == wanted;
}

enum tcp_frames_result tcp_frames_next(struct tcp_frames *frames, struct cursor *input,
                                       struct cursor *message)
{
    struct buffer *partial = &frames->partial;
    if (!take_prefix(frames, input))
        return TCP_FRAMES_BROKEN;
    const uint8_t *frame;
    if (!partial->size && input->left >= TCP_FRAMES_LENGTH_SIZE &&
        input->left >= be_get16(input->next)) {
        frame = input->next;
        cursor_take(input, be_get16(frame));
    } else if (fill(partial, input, TCP_FRAMES_LENGTH_SIZE) &&
               fill(partial, input, be_get16(partial->data))) {
        frame = partial->data;
        partial->size = 0;
    } else {
        return TCP_FRAMES_MORE;
    }
    if (be_get16(frame) < TCP_FRAMES_LENGTH_SIZE)
        return TCP_FRAMES_BROKEN;
    *message =
        cursor_over(frame + TCP_FRAMES_LENGTH_SIZE, be_get16(frame) - TCP_FRAMES_LENGTH_SIZE);
    return TCP_FRAMES_MESSAGE;
}
