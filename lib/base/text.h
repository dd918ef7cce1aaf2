/* Turning bytes and numbers into text, and back. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/arena.h"

/* For a terminal or a log: control characters, direction overrides and bytes that are not UTF-8
 * become \xNN. */
char *text_printable(struct arena *arena, const char *bytes);
/* The columns that printable text takes in a terminal. */
size_t text_width(const char *text);
/* For JSON: valid UTF-8 from which text_unescape gives the bytes back. A byte that is not UTF-8
 * becomes \xNN, and a backslash is doubled. */
char *text_escape(struct arena *arena, const char *bytes);
char *text_unescape(struct arena *arena, const char *text);

/* `out` holds 2 * size + 1. */
void text_hex(char *out, const void *bytes, size_t size);
/* True if `text` is exactly `size` bytes in hex. */
bool text_unhex(void *out, size_t size, const char *text);
/* Copies what fits, always terminated. False if it was cut. */
bool text_copy(char *out, size_t size, const char *text);
/* Cuts any of `blanks` off both ends, in place, and returns the new start. */
char *text_trim(char *text, const char *blanks);
/* A whole decimal number from `least` to `most`, with nothing around it. */
bool text_number(const char *text, uint64_t least, uint64_t most, uint64_t *out);

/* Returned by value, for use as an argument: text_bytes(n).text is "1.5 GiB". */
struct text_short {
    char text[24];
};
struct text_short text_bytes(uint64_t bytes);
/* "0.25 s", "3 min 20 s", "2 h 5 min", "3 days". */
struct text_short text_duration(double seconds);

#define DURATION_MAX ((uint64_t)3650 * 86400)
#define DURATION_EXAMPLES "30s, 10m, 1h30m or 7d"

/* "90" (seconds), "10m", "10 min", "1h 30m", "7 days", in any letter case. */
bool text_parse_duration(const char *text, uint64_t *seconds);

/* "4096", "50M", "1.5 GiB", "200kB/s". K, M, G and T are powers of 1024, however they are spelled.
 */
bool text_parse_bytes(const char *text, uint64_t *bytes);

/* Finds what a mistyped word was meant to be. Start from {.typed = word}. */
struct suggestion {
    const char *typed;
    const char *closest; /* NULL unless a word considered was close enough to suggest */
    size_t distance;
};

void text_suggest(struct suggestion *suggestion, const char *word);
