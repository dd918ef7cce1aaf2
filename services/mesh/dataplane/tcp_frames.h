/* Finds the messages in a stream of IKE and ESP over TCP (RFC 9329 3, 4). No I/O. */
#pragma once

#include "lib/base/buffer.h"
#include "lib/base/cursor.h"

#define TCP_FRAMES_PREFIX "IKETCP"
#define TCP_FRAMES_PREFIX_SIZE 6
#define TCP_FRAMES_LENGTH_SIZE 2 /* before each message; it counts itself */
#define TCP_FRAMES_MESSAGE_MAX (UINT16_MAX - TCP_FRAMES_LENGTH_SIZE)

/* Start from {0}, with `prefix_left` set at the end that accepted. The owner frees `partial`. */
struct tcp_frames {
    size_t prefix_left;
    struct buffer partial; /* the start of a message, with its length */
};

enum tcp_frames_result {
    TCP_FRAMES_MESSAGE,
    TCP_FRAMES_MORE,   /* all of the input has been taken */
    TCP_FRAMES_BROKEN, /* the connection must be closed */
};

/* Takes bytes from `input`. `message` may be empty, and is valid until the next call. */
enum tcp_frames_result tcp_frames_next(struct tcp_frames *frames, struct cursor *input,
                                       struct cursor *message);
