/* The extended attributes of an entry, as a peer sends them. */
#include <string.h>
#include <sys/xattr.h>

#include "lib/os/disk.h"
#include "tests/fuzz/fuzz.h"

/* Stands in for the system call, so that parsing goes on whatever the file system supports. */
int fsetxattr(int fd, const char *name, const void *value, size_t size, int flags)
{
    (void)fd, (void)flags;
    struct arena arena = {0};
    fuzz_assert(strncmp(name, "user.", strlen("user.")) == 0);
    arena_copy(&arena, value, size);
    arena_free(&arena);
    return 0;
}

void fuzz_seeds(void)
{
    static const char two[] = "user.colour\0\3reduser.empty\0\0";
    fuzz_seed(two, sizeof two - 1);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    disk_write_xattrs(-1, (struct blob){bytes, size});
}
