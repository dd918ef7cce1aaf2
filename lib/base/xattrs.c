#include "lib/base/xattrs.h"

#include <string.h>

bool xattrs_next(struct cursor *list, struct xattr *out)
{
    if (!list->left || list->failed)
        return false;
    out->name = (const char *)list->next;
    cursor_take(list, strnlen(out->name, list->left) + 1);
    uint64_t size = cursor_varint(list);
    out->value = (struct blob){cursor_take(list, size), size};
    return !list->failed;
}

struct blob xattrs_find(struct blob list, const char *name)
{
    struct cursor cursor = cursor_over(list.data, list.size);
    for (struct xattr each; xattrs_next(&cursor, &each);) {
        if (strcmp(each.name, name) == 0)
            return each.value;
    }
    return (struct blob){0};
}

void xattrs_add(struct buffer *list, const char *name, struct blob value)
{
    buffer_add(list, name, strlen(name) + 1);
    buffer_add_varint(list, value.size);
    buffer_add(list, value.data, value.size);
}

bool xattrs_equal(struct blob a, struct blob b)
{
    return a.size == b.size && (!a.size || memcmp(a.data, b.data, a.size) == 0);
}

const char *xattrs_bare_name(const char *name)
{
    size_t length = strlen(XATTRS_PREFIX);
    return strncmp(name, XATTRS_PREFIX, length) == 0 ? name + length : NULL;
}
