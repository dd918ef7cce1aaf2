/* Joins a target to libFuzzer. Seeds are written into the folder that FUZZ_CORPUS names. */
#include "tests/fuzz/fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/buffer.h"
#include "lib/base/log.h"
#include "lib/base/text.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static unsigned seeds;
static char folder[PATH_MAX];

void fuzz_fail(const char *file, int line, const char *claim)
{
    fprintf(stderr, "%s:%d: not true: %s\n", file, line, claim);
    abort();
}

static void write_file(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "we");
    fuzz_assert(file && (!size || fwrite(bytes, size, 1, file) == 1) && fclose(file) == 0);
}

void fuzz_seed(const void *bytes, size_t size)
{
    const char *corpus = getenv("FUZZ_CORPUS");
    char path[PATH_MAX];
    seeds++;
    if (!corpus)
        return;
    snprintf(path, sizeof path, "%s/seed-%u", corpus, seeds);
    write_file(path, bytes, size);
}

void fuzz_seed_text(const char *text)
{
    fuzz_seed(text, strlen(text));
}

void fuzz_seed_hex(const char *hex)
{
    struct buffer bytes = {0};
    for (hex += strspn(hex, " "); *hex; hex += 2 + strspn(hex + 2, " ")) {
        char pair[] = {hex[0], hex[1], '\0'};
        fuzz_assert(text_unhex(buffer_room(&bytes, 1), 1, pair));
        bytes.size++;
    }
    fuzz_seed(bytes.data, bytes.size);
    buffer_free(&bytes);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* In memory, so that a parser's syncs cost nothing. */
const char *fuzz_folder(void)
{
    if (!*folder) {
        text_copy(folder, sizeof folder, "/dev/shm/fourwire-fuzz-XXXXXX");
        fuzz_assert(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    return folder;
}

const char *fuzz_file(const char *name, const void *bytes, size_t size)
{
    static char path[PATH_MAX + NAME_MAX + 1];
    snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);
    write_file(path, bytes, size);
    return path;
}

static void drop_line(void *context, const char *line)
{
    (void)context, (void)line;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    log_open("fuzz");
    log_divert(drop_line, NULL);
    fuzz_seeds();
    fuzz_assert(seeds > 0);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct arena arena = {0};
    fuzz_one(bytes, size, &arena);
    arena_free(&arena);
    return 0;
}
