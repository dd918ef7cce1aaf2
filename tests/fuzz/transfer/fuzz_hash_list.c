/* A hash list of any kind, given whole and in two pieces. Its ignore patterns are tried too. */
#include <string.h>

#include "services/transfer/disk/path.h"
#include "services/transfer/mhl/ignore.h"
#include "services/transfer/mhl/list_reader.h"
#include "tests/fuzz/fuzz.h"

#define HEX "000102030405060708090a0b0c0d0e0f"
#define C4 \
    "c43zYcLni5LF9rR4Lg4B8h3Jp8SBwjcnyyeh4bc6gTPHndKuKdjUWx1kJPYhZxYt3zV6tQXpDs2shPsPYjgG81wZM1"

void fuzz_seeds(void)
{
    fuzz_seed_text(HEX "  film\r\n\\" HEX HEX " *two\\nlines\n");
    fuzz_seed_text("<hashlist version='1.1'><hash><file>a\\b</file><size>1</size><xxhash>7</xxhash>"
                   "<xxhash64>ab</xxhash64><md5>" HEX "</md5></hash></hashlist>");
    fuzz_seed_text(
        "<hashlist version='2.0'><processinfo><ignore><pattern>!/a/**/*.x </pattern></ignore>"
        "</processinfo><hashes><hash><path size='1'>a/&amp;</path><xxh128 action='failed'>" HEX
        "</xxh128><previousPath>b</previousPath></hash><directoryhash><path>a</path>"
        "</directoryhash></hashes><references><hashlistreference><path>a/m</path><c4>" C4
        "</c4></hashlistreference></references></hashlist>");
    fuzz_seed_text("<ascmhldirectory><hashlist sequencenr='1'><path>m</path><c4>" C4
                   "</c4></hashlist></ascmhldirectory>");
}

static bool take(void *context, const struct list_item *item, struct error *error)
{
    (void)context;
    if (item->type == LIST_PATTERN) {
        const char *pattern = item->path;
        struct ignore *ignore = ignore_new((struct strings){&pattern, 1}, &(size_t){0});
        ignore_matches(ignore, "a/b/c.x", false);
        ignore_free(ignore);
        return true;
    }
    fuzz_assert(path_check(item->path, error));
    fuzz_assert(!item->previous || !*item->previous || path_check(item->previous, error));
    for (enum hash_kind kind = 0; kind < HASH_KINDS; kind++) {
        uint8_t again[HASH_BYTES_MAX];
        const uint8_t *hash = hash_get(item->hashes, kind);
        fuzz_assert(!hash || (hash_parse(kind, hash_format(kind, hash).text, again) &&
                              memcmp(hash, again, hash_size(1U << kind)) == 0));
    }
    return true;
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct error error;
    list_reader_sees_receipt((struct blob){bytes, size});
    for (size_t cut = size; cut && cut >= size / 2; cut = cut == size ? size / 2 : 0) {
        struct list_reader *reader = list_reader_new("list", take, NULL);
        if (list_reader_feed(reader, (struct blob){bytes, cut}, &error) &&
            (cut == size ||
             list_reader_feed(reader, (struct blob){bytes + cut, size - cut}, &error)))
            list_reader_feed(reader, (struct blob){bytes, 0}, &error);
        list_reader_free(reader);
    }
}
