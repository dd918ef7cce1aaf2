/* What is found where a receipt is to be written. The input is also tried as a path in a receipt.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/base/limits.h"
#include "services/transfer/manifest/manifest_file.h"
#include "tests/fuzz/fuzz.h"

#define HEX "000102030405060708090a0b0c0d0e0f"

void fuzz_seeds(void)
{
    fuzz_seed_text(HEX "  film\n\\" HEX HEX "  two\\nlines\n");
}

static bool is_receipt(char *text, size_t size)
{
    FILE *in = fmemopen(text, size, "r");
    bool result = manifest_file_is_receipt(in);
    fclose(in);
    return result;
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    char *text = arena_copy(arena, bytes, size), *line;
    if (!size || size > LIMIT_PATH)
        return;
    is_receipt(text, size);
    FILE *out = open_memstream(&line, &size);
    manifest_file_add_line(out, strlen(text) % 2 ? HEX : HEX HEX, text);
    fclose(out);
    fuzz_assert(is_receipt(line, size));
    free(line);
}
