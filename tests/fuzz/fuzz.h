/* A fuzz target is one file, tests/fuzz/FOLDER/fuzz_NAME.c, that defines fuzz_seeds and fuzz_one.
 * It is linked like a unit test: with lib/, proto/ and the program that FOLDER is named after. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/arena.h"

/* Runs once, first. Gives the starting inputs through the three functions below, and may set up
 * what every input shares. */
void fuzz_seeds(void);
/* Runs for each input. `arena` is released afterwards; anything else that is left is a leak. */
void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena);

void fuzz_seed(const void *bytes, size_t size);
void fuzz_seed_text(const char *text);
/* Spaces between the pairs of digits are ignored. */
void fuzz_seed_hex(const char *hex);

/* For a parser that reads files: an empty folder of this process's own, removed when it exits. */
const char *fuzz_folder(void);
/* Replaces the file of that name in the folder. The path is good until the next call. */
const char *fuzz_file(const char *name, const void *bytes, size_t size);

/* Stops the run and keeps the input, as a crash would. */
#define fuzz_assert(claim) ((claim) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #claim))
_Noreturn void fuzz_fail(const char *file, int line, const char *claim);
