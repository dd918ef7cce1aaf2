#include "lib/base/acl.h"

#include "lib/base/cursor.h"

#define VERSION_2 0x02000000 /* little-endian, as cursor_number reads it */
#define TAG_USER 0x02
#define TAG_OWNING_GROUP 0x04
#define TAG_GROUP 0x08

/* With an ACL, the mode's group bits are the mask, which caps all but the owner and others. A named
 * user may be in the owning group or not, and a named group's members count as others in the copy,
 * so an entry that grants little narrows those classes. */
mode_t acl_narrow_mode(mode_t mode, const void *acl, size_t size)
{
    struct cursor cursor = cursor_over(acl, size);
    mode_t mask = mode >> 3 & 7, group = mask, others = mode & 7;
    bool known = cursor_number(&cursor, 4) == VERSION_2;
    while (cursor.left && !cursor.failed) {
        uint64_t tag = cursor_number(&cursor, 2) >> 8;
        mode_t granted = (mode_t)(cursor_number(&cursor, 2) >> 8) & mask;
        cursor_take(&cursor, 4);
        if (tag == TAG_USER || tag == TAG_OWNING_GROUP)
            group &= granted;
        if (tag == TAG_USER || tag == TAG_GROUP)
            others &= granted;
    }
    return (mode & 07700) | (known && !cursor.failed ? group << 3 | others : 0);
}
