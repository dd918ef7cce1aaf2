/* The command line, one argument a line; and each argument as an amount and as PEER:PATH. */
#include <string.h>

#include "cli/arguments.h"
#include "cli/location.h"
#include "lib/base/text.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("--home\n/h\nsend\n--limit\n1.5 GiB/s\n--exclude=*.o\n--\n-x\nnas:footage/day1");
    fuzz_seed_text("peer\nadd\n--name\nnas\ncard\n--json");
    fuzz_seed_text("get\nnas:a\xc2\xa0--dry-run\r\n-\xe2\x80\x93n");
    fuzz_seed_text("jobs\n-aaaaaaaa");
    fuzz_seed_text("logs\n-fn5\n--help");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    char **argv = arena_alloc(arena, (size + 3) * sizeof *argv);
    int argc = 0;
    argv[argc++] = arena_text(arena, "fourwire");
    struct invocation self = {0};
    for (char *rest = arena_copy(arena, bytes, size); rest; argc++) {
        const char *peer, *path;
        uint64_t amount;
        argv[argc] = strsep(&rest, "\n");
        fuzz_assert(!text_parse_bytes(argv[argc], &amount) || amount <= LIMIT_NUMBER);
        location_check_visible(argv[argc], "it", &self.error);
        location_split(argv[argc], &peer, &path, arena, &self.error);
    }
    struct arguments common;
    if (!arguments_parse(&self, argc, argv, &common))
        fuzz_assert(self.error.fault == FAULT_USAGE && *self.error.text);
    arena_free(&self.arena);
}
