/* A shard of records of who sent what: whatever it holds, a record added to it is found, and only
 * for its own peer. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "lib/base/text.h"
#include "services/transfer/disk/provenance.h"
#include "tests/fuzz/fuzz.h"

static struct home home;
static struct provenance_file file = {.path = "film", .name = "", .stable = true};
static char shard[32] = "senders/";

static void record(void)
{
    struct provenance desk = {&home, "/inbox", "desk", .lock = PTHREAD_MUTEX_INITIALIZER};
    struct buffer batch = {0};
    provenance_add(&desk, file, &batch);
    provenance_store(&desk, &batch, false);
    buffer_free(&batch);
}

static bool has(const char *peer)
{
    struct provenance provenance = {&home, "/inbox", peer, .lock = PTHREAD_MUTEX_INITIALIZER};
    bool found = provenance_has(&provenance, file);
    provenance_free(&provenance);
    return found;
}

void fuzz_seeds(void)
{
    text_copy(home.state, sizeof home.state, fuzz_folder());
    file.fd = open(fuzz_file("film", "", 0), O_RDONLY);
    record();
    DIR *shards = opendir(home_file(home.state, shard).path);
    for (const struct dirent *entry; (entry = readdir(shards));) {
        if (*entry->d_name != '.')
            text_copy(strchr(shard, '\0'), 8, entry->d_name);
    }
    closedir(shards);
    fuzz_seed_text("sixteen bytes, and half a record more");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    fuzz_file(shard, bytes, size);
    record();
    fuzz_assert(has("desk") && !has("laptop"));
}
