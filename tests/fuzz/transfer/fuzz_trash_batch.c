/* The names of the folders in a trash. */
#include <string.h>

#include "lib/base/limits.h"
#include "services/transfer/disk/trash_store.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("1-1767020400123456-desk");
    fuzz_seed_text("1-99999999999999999999999-");
    fuzz_seed_text("1p-1767020400123456-desk");
    fuzz_seed_text("2-1767020400123456-desk");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct trash_batch batch = {.name = arena_copy(arena, bytes, size)};
    if (!trash_batch_parse(&batch))
        return;
    const char *format = batch.protected ? "1p-" : "1-";
    fuzz_assert(strncmp(batch.name, format, strlen(format)) == 0 && batch.time <= LIMIT_NUMBER &&
                batch.peer > batch.name && strlen(batch.peer) <= LIMIT_NAME);
}
