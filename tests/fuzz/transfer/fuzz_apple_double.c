/* A `._` file on a disk, and a peer's list of attributes. */
#include "lib/base/xattrs.h"
#include "services/transfer/disk/apple_double.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    struct buffer list = {0}, file = {0};
    xattrs_add(&list, XATTRS_FORK, (struct blob){(const uint8_t *)"fork", 4});
    xattrs_add(&list, "user.tags", (struct blob){(const uint8_t *)"red", 3});
    apple_double_encode(xattrs_of(&list), &file);
    fuzz_seed(list.data, list.size);
    fuzz_seed(file.data, file.size);
    buffer_free(&list);
    buffer_free(&file);
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    (void)arena;
    struct buffer list = {0}, file = {0};
    bool decoded = apple_double_decode((struct blob){bytes, size}, &list);
    fuzz_assert(decoded ? list.size <= 3 * size : !list.size);
    list.size = 0;
    if (apple_double_encode((struct blob){bytes, size}, &file))
        fuzz_assert(apple_double_decode(xattrs_of(&file), &list));
    buffer_free(&list);
    buffer_free(&file);
}
