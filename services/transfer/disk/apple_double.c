#include "services/transfer/disk/apple_double.h"

#include <stdio.h>
#include <string.h>

#include "lib/base/xattrs.h"

#define MAGIC_AND_VERSION 0x0005160700020000
#define FILLER "Mac OS X        "
#define ID_FORK 2
#define ID_FINDER_INFO 9
#define FINDER_INFO_AT 50
#define FINDER_INFO_SIZE 32
#define TABLE_MAGIC 0x41545452 /* "ATTR" */
#define ROWS_AT 120
#define ROW_HEAD 11 /* offset (4 bytes), length (4), flags (2), the name's size (1) */
#define NAME_SIZE_MAX 128
/* Where macOS needs a `._` file and has no fork for it, it writes one that says so. */
#define BLANK_FORK_SIZE 286
#define BLANK_FORK_TAG_AT 16
#define BLANK_FORK_TAG "This resource fork intentionally left blank"

static const uint8_t zeros[FINDER_INFO_SIZE];

static size_t row_size(size_t name_size)
{
    return (ROW_HEAD + name_size + 3) & ~(size_t)3;
}

static bool is_finder_info(struct blob value)
{
    return value.size == FINDER_INFO_SIZE && memcmp(value.data, zeros, sizeof zeros) != 0;
}

/* The next attribute that has no place of its own in the file. */
static bool next_row(struct cursor *list, struct xattr *out)
{
    while (xattrs_next(list, out)) {
        if (strcmp(out->name, XATTRS_FORK) == 0          ? !out->value.size
            : strcmp(out->name, XATTRS_FINDER_INFO) == 0 ? !is_finder_info(out->value)
                                                         : true)
            return true;
    }
    return false;
}

static void add_rows(struct cursor list, uint64_t offset, struct buffer *out)
{
    struct xattr each;
    for (struct cursor rest = list; next_row(&rest, &each); offset += each.value.size) {
        const char *name = each.name + strlen(XATTRS_PREFIX);
        size_t name_size = strlen(name) + 1;
        buffer_add_number(out, offset, 4);
        buffer_add_number(out, each.value.size, 4);
        buffer_add_number(out, name_size, 3);
        buffer_add(out, name, name_size);
        buffer_add(out, zeros, row_size(name_size) - ROW_HEAD - name_size);
    }
    while (next_row(&list, &each))
        buffer_add(out, each.value.data, each.value.size);
}

bool apple_double_encode(struct blob list, struct buffer *out)
{
    struct cursor all = cursor_over(list.data, list.size), rest = all;
    uint64_t rows = 0, values_at = ROWS_AT, values_size = 0;
    for (struct xattr each; next_row(&rest, &each); rows++) {
        const char *name = xattrs_bare_name(each.name);
        if (!name || !*name || strlen(name) >= NAME_SIZE_MAX)
            return false;
        values_at += row_size(strlen(name) + 1);
        values_size += each.value.size;
    }
    if (rest.failed || values_at > APPLE_DOUBLE_TABLE_MAX || list.size > INT32_MAX)
        return false;
    struct blob fork = xattrs_find(list, XATTRS_FORK), info = xattrs_find(list, XATTRS_FINDER_INFO);
    uint64_t fork_at = values_at + values_size;
    buffer_add_number(out, MAGIC_AND_VERSION, 8);
    buffer_add(out, FILLER, strlen(FILLER));
    buffer_add_number(out, 2, 2);
    uint64_t parts[] = {ID_FINDER_INFO, FINDER_INFO_AT, fork_at - FINDER_INFO_AT,
                        ID_FORK,        fork_at,        fork.size};
    for (size_t i = 0; i < 6; i++)
        buffer_add_number(out, parts[i], 4);
    buffer_add(out, is_finder_info(info) ? info.data : zeros, FINDER_INFO_SIZE);
    buffer_add_number(out, 0, 2);
    uint64_t table[] = {TABLE_MAGIC, 0, fork_at, values_at, values_size, 0, 0, 0, rows};
    for (size_t i = 0; i < 9; i++)
        buffer_add_number(out, table[i], 4);
    add_rows(all, values_at, out);
    buffer_add(out, fork.data, fork.size);
    return true;
}

/* Reads an offset and a length, and gives that part of the file. */
static struct blob take_part(struct cursor *cursor, struct blob file)
{
    uint64_t offset = cursor_number(cursor, 4), size = cursor_number(cursor, 4);
    if (size && offset + size > file.size)
        *cursor = (struct cursor){.failed = true};
    return size && !cursor->failed ? (struct blob){file.data + offset, size} : (struct blob){0};
}

/* `table` is what follows the Finder info. */
static bool read_rows(struct cursor table, struct blob file, struct buffer *out)
{
    if (table.left > APPLE_DOUBLE_TABLE_MAX)
        table.left = APPLE_DOUBLE_TABLE_MAX;
    cursor_take(&table, 2);
    bool ok = cursor_number(&table, 4) == TABLE_MAGIC;
    cursor_take(&table, 30);
    uint64_t total = 0;
    for (uint64_t rows = cursor_number(&table, 2); ok && rows; rows--) {
        struct blob value = take_part(&table, file);
        size_t size = cursor_number(&table, 3) & 0xff;
        const char *name = (const char *)cursor_take(&table, row_size(size) - ROW_HEAD);
        /* Rows that shared their bytes could make a list of any size. */
        total += value.size;
        ok = !table.failed && size > 1 && size <= NAME_SIZE_MAX &&
             strnlen(name, size) == size - 1 && total <= file.size;
        if (ok) {
            char full[sizeof XATTRS_PREFIX + NAME_SIZE_MAX];
            snprintf(full, sizeof full, XATTRS_PREFIX "%.127s", name);
            xattrs_add(out, full, value);
        }
    }
    return ok && !table.failed;
}

static bool is_blank_fork(struct blob fork)
{
    return !fork.size ||
           (fork.size == BLANK_FORK_SIZE &&
            memcmp(fork.data + BLANK_FORK_TAG_AT, BLANK_FORK_TAG, strlen(BLANK_FORK_TAG)) == 0);
}

bool apple_double_decode(struct blob file, struct buffer *out)
{
    struct cursor head = cursor_over(file.data, file.size);
    bool ok = cursor_number(&head, 8) == MAGIC_AND_VERSION;
    cursor_take(&head, strlen(FILLER));
    ok = ok && cursor_number(&head, 2) == 2 && cursor_number(&head, 4) == ID_FINDER_INFO;
    struct blob info = take_part(&head, file);
    ok = ok && cursor_number(&head, 4) == ID_FORK;
    struct blob fork = take_part(&head, file);
    if (!ok || head.failed || info.size < FINDER_INFO_SIZE)
        return false;
    size_t before = out->size;
    struct cursor table = cursor_over(info.data + FINDER_INFO_SIZE, info.size - FINDER_INFO_SIZE);
    if (table.left && !read_rows(table, file, out)) {
        out->size = before;
        return false;
    }
    info.size = FINDER_INFO_SIZE;
    if (is_finder_info(info))
        xattrs_add(out, XATTRS_FINDER_INFO, info);
    if (!is_blank_fork(fork))
        xattrs_add(out, XATTRS_FORK, fork);
    return true;
}
