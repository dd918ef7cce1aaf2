/* The small parsers of text: escapes, addresses, subnets and lengths of time. */
#include <string.h>

#include "lib/base/address.h"
#include "lib/base/text.h"
#include "proto/jsonform.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("caf\xc3\xa9 \\x41\\\\ \x1b[2J \xe2\x80\xae \xed\xa0\x80 \xff");
    fuzz_seed_text("192.168.1.20/24");
    fuzz_seed_text("::ffff:10.0.0.1/120");
    fuzz_seed_text("fe80::1");
    fuzz_seed_text("1h 30 minutes");
}

static void check_escapes(const char *text, struct arena *arena)
{
    json_t *valid_utf8 = jsonform_string(text);
    fuzz_assert(valid_utf8);
    json_decref(valid_utf8);
    fuzz_assert(strcmp(text_unescape(arena, text_escape(arena, text)), text) == 0);
    fuzz_assert(strlen(text_unescape(arena, text)) <= strlen(text));
    for (const char *shown = text_printable(arena, text); *shown; shown++)
        fuzz_assert((uint8_t)*shown >= ' ' && *shown != '\x7f');
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    const char *text = arena_copy(arena, bytes, size);
    struct address address, again;
    struct subnet subnet;
    uint64_t seconds;
    check_escapes(text, arena);
    if (address_parse(text, &address))
        fuzz_assert(address_parse(address_format(&address).text, &again) &&
                    address_equal(&address, &again));
    if (address_parse_subnet(text, &subnet))
        fuzz_assert(address_in_subnet(&subnet.address, &subnet));
    fuzz_assert(!text_parse_duration(text, &seconds) || seconds <= DURATION_MAX);
}
