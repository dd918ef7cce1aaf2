/* The owner and the ACL of an entry, as a peer sends them. They are compared, never applied. */
#include <fcntl.h>
#include <sys/stat.h>

#include "services/transfer/disk/ownership.h"
#include "tests/fuzz/fuzz.h"

static int file;
static struct stat status;

void fuzz_seeds(void)
{
    file = open(fuzz_file("file", "", 0), O_RDONLY | O_CLOEXEC);
    fuzz_assert(fstat(file, &status) == 0);
    fuzz_seed_hex("01 6461656d6f6e00 02 00");
    fuzz_seed_hex("70 02 06 00 01 01 6461656d6f6e00 10 04 00 00 00 00");
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    ownership_matches(file, &status, &(struct msg_entry){.owner = {bytes, size}});
    ownership_matches(file, &status, &(struct msg_entry){.acl = {bytes, size}});
}
