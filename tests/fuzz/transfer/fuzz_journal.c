/* A journal: the input as the whole file, and as a record whose checksum is right. */
#include <endian.h>
#include <string.h>

#include "proto/digest.h"
#include "proto/packed.h"
#include "services/transfer/disk/journal.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    struct msg_range have[] = {{0, 4096}, {8192, 65536}};
    struct msg_journal_record record = {
        .version = JOURNAL_VERSION, .path = "/inbox/film", .peer = "desk", .have = {have, 2}};
    struct buffer seed = {0};
    packed_encode(schema_journal_record(), &record, &seed);
    fuzz_seed(seed.data, seed.size);
    buffer_free(&seed);
}

/* What was read must survive the next checkpoint. */
static void read_and_write(const uint8_t *bytes, size_t size, struct arena *arena)
{
    const char *journal = fuzz_file("journal", bytes, size);
    struct msg_journal_record record, again;
    struct error error;
    if (!journal_read(journal, &record, arena))
        return;
    record.serial = 0;
    fuzz_assert(journal_write(journal, &record, false, &error));
    fuzz_assert(journal_read(journal, &again, arena));
    fuzz_assert(strcmp(again.path, record.path) == 0 && again.length == record.length);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    uint64_t head[] = {htobe64(digest_of(bytes, size).low), htobe64(size)};
    size_t half = sizeof head + size;
    uint8_t *sealed = arena_alloc(arena, 2 * half);
    memcpy(sealed, head, sizeof head);
    memcpy(sealed + sizeof head, bytes, size);
    read_and_write(bytes, size, arena);
    read_and_write(sealed, 2 * half, arena);
}
