/* An identity, both as the body of an ID payload and as text from the config. */
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/ike/ident.h"

static const char *const texts[] = {"edge.example",    "keyid:0a0b", "C=CH, O=Example, CN=edge",
                                    "me@edge.example", "192.0.2.1",  "2001:db8::1"};
static struct ident known[COUNT_OF(texts)];

void fuzz_seeds(void)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct error error;
        fuzz_assert(ident_parse(texts[i], &known[i], &error));
        fuzz_seed(known[i].bytes, known[i].size);
        fuzz_seed_text(texts[i]);
    }
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        fuzz_assert(!ident_matches(&known[i], cursor_over(bytes, size)) ||
                    bytes[0] == known[i].bytes[0]);
    struct ident_text shown = ident_format(cursor_over(bytes, size));
    for (const char *letter = shown.text; *letter; letter++)
        fuzz_assert(*letter >= ' ' && *letter <= '~');

    char *text = memcpy(memory_zeroed(size + 1), bytes, size);
    struct ident parsed;
    struct error error;
    if (ident_parse(text, &parsed, &error))
        fuzz_assert(ident_matches(&parsed, cursor_over(parsed.bytes, parsed.size)));
    free(text);
}
