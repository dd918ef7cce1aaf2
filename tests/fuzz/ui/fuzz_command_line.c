/* The page's request for a command. */
#include <string.h>

#include "tests/fuzz/fuzz.h"
#include "ui/command_line.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("{\"command\":\"send\",\"options\":{\"detach\":true,\"exclude\":[\"*.tmp\"]},"
                   "\"arguments\":[\"/a\\\\xff\",\"nas:\"]}");
    fuzz_seed_text(
        "{\"command\":\"trash restore\",\"options\":{\"id\":\"1\"},\"arguments\":[\"a\"]}");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    json_t *request = json_loadb((const char *)bytes, size, 0, NULL);
    struct buffer words = {0};
    if (command_line_build(request, &words, &(struct error){0})) {
        const char *word = (const char *)words.data;
        for (; strcmp(word, "--") != 0; word += strlen(word) + 1)
            fuzz_assert(strncmp(word, "--command", strlen("--command")) != 0);
    }
    buffer_free(&words);
    json_decref(request);
}
