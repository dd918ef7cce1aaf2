/* A log of chunk digests: whatever it says, nothing outside the kept part is found sound. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "proto/digest.h"
#include "proto/frame.h"
#include "services/transfer/disk/chunk_log.h"
#include "tests/fuzz/fuzz.h"

static const char contents[8192] = "a partial file";
static int partial;

void fuzz_seeds(void)
{
    struct chunk_log log = {0};
    partial = open(fuzz_file("partial", contents, sizeof contents), O_RDONLY);
    chunk_log_add(&log, &(struct msg_frame_chunk){.size = 512, .digest = digest_of(contents, 512)});
    chunk_log_add(&log, &(struct msg_frame_chunk){.kind = CHUNK_HOLE, .offset = 512, .size = 512});
    fuzz_seed(log.pending.data, log.pending.size);
    buffer_free(&log.pending);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct chunk_log log = {.path = fuzz_file("log", bytes, size), .count = size};
    struct ranges kept = {&(struct msg_range){0, 4096}, 1, 0}, sound = {0};
    atomic_bool stop = false;
    chunk_log_verify(&log, partial, &kept, &sound, &stop);
    for (size_t i = 0; i < sound.count; i++)
        fuzz_assert(ranges_cover(&kept, sound.items[i].start, sound.items[i].end));
    ranges_free(&sound);
}
