/* The lists of --exclude-from and --files-from. The first byte chooses --from0. */
#include <string.h>

#include "lib/base/limits.h"
#include "lib/config/copy_lists.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("0\xef\xbb\xbf# note\r\n+ a/**\r\n- *.tmp \n!\nb\\ \n./c//d/\n");
    fuzz_seed_hex("30 fffe 6100 3dd8 00de 0d00 0a00");
    fuzz_seed_hex("31 612f62 00 63 00");
}

static bool decode(struct list_file *list, const uint8_t *bytes, size_t size)
{
    *list = (struct list_file){.nul_separated = *bytes & 1};
    buffer_add(&list->text, bytes + 1, size - 1);
    return list_file_decode(list, &(struct error){0});
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    struct list_file list;
    struct strings rules = {0}, paths = {0};
    struct error error;
    if (!size)
        return;
    if (decode(&list, bytes, size) &&
        copy_lists_read_rules(&list, &rules, COPY_RULE_EXCLUDE, arena, &error)) {
        for (size_t i = 0; i < rules.count; i++)
            fuzz_assert(strspn(rules.items[i], "+-") && strlen(rules.items[i]) <= LIMIT_PATH);
    }
    list_file_free(&list);
    if (decode(&list, bytes, size) && copy_lists_read_names(&list, &paths, arena, &error)) {
        fuzz_assert(paths.count);
        for (size_t i = 0; i < paths.count; i++)
            fuzz_assert(*paths.items[i] != '/' && strlen(paths.items[i]) <= LIMIT_PATH &&
                        !strstr(arena_format(arena, "/%s/", paths.items[i]), "/../"));
    }
    list_file_free(&list);
}
