/* An ACL, as a file system gives it. */
#include "lib/base/acl.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    static const char acl[] = "\2\0\0\0"
                              "\1\0\6\0\377\377\377\377"
                              "\2\0\6\0\1\0\0\0"
                              "\4\0\4\0\377\377\377\377";
    fuzz_seed(acl, sizeof acl - 1);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    mode_t mode = acl_narrow_mode(01764, bytes, size);
    fuzz_assert((mode & 07700) == 01700 && !(mode & ~(mode_t)01764));
}
