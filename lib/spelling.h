/* Finds what a mistyped word was meant to be. Start from {.typed = word}. */
#pragma once

#include <stddef.h>

struct spelling {
    const char *typed;
    const char *closest; /* NULL unless a word considered was close enough to suggest */
    size_t distance;
};

void spelling_consider(struct spelling *spelling, const char *word);
