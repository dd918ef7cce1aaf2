#include "lib/base/list_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <utf8proc.h>

#include "lib/base/cursor.h"

#define READ_SIZE (64 << 10)
#define UTF8_MARK "\xef\xbb\xbf"

static bool read_all(int fd, struct buffer *out, struct error *error)
{
    while (out->size <= LIST_FILE_BYTES_MAX) {
        ssize_t got = read(fd, buffer_room(out, READ_SIZE), READ_SIZE);
        if (got < 0 && errno != EINTR)
            return error_set(error, FAULT_USAGE, "cannot read it: %s", strerror(errno));
        if (!got)
            return true;
        out->size += got > 0 ? (size_t)got : 0;
    }
    return error_set(error, FAULT_USAGE, "it is over the limit of %zu MiB",
                     LIST_FILE_BYTES_MAX >> 20);
}

bool list_file_read(struct list_file *list, const char *path, struct error *error)
{
    bool is_input = strcmp(path, "-") == 0;
    int fd = is_input ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(error, FAULT_USAGE, "cannot read it: %s", strerror(errno));
    bool ok = read_all(fd, &list->text, error);
    if (!is_input)
        close(fd);
    return ok && list_file_decode(list, error);
}

static bool begins_with(const struct buffer *text, const char *start)
{
    return text->size >= strlen(start) && memcmp(text->data, start, strlen(start)) == 0;
}

static int32_t next_unit(struct cursor *cursor, bool big_endian)
{
    int32_t unit = (int32_t)cursor_number(cursor, 2);
    return big_endian ? unit : (unit & 0xff) << 8 | unit >> 8;
}

static bool convert_utf16(struct buffer *text, bool big_endian)
{
    struct buffer out = {0};
    struct cursor cursor = cursor_over(text->data + 2, text->size - 2);
    bool ok = true;
    while (ok && cursor.left) {
        int32_t character = next_unit(&cursor, big_endian);
        if (character >= 0xd800 && character < 0xdc00) {
            int32_t low = next_unit(&cursor, big_endian) - 0xdc00;
            character = low >= 0 && low < 0x400 ? 0x10000 + ((character - 0xd800) << 10) + low : -1;
        }
        ok = !cursor.failed && utf8proc_codepoint_valid(character);
        if (ok) {
            uint8_t *room = buffer_room(&out, 4);
            out.size += (size_t)utf8proc_encode_char(character, room);
        }
    }
    buffer_free(text);
    *text = out;
    return ok;
}

bool list_file_decode(struct list_file *list, struct error *error)
{
    struct buffer *text = &list->text;
    bool big_endian = begins_with(text, "\xfe\xff");
    if ((big_endian || begins_with(text, "\xff\xfe")) && !convert_utf16(text, big_endian))
        return error_set(error, FAULT_USAGE, "its UTF-16 is damaged; save it as UTF-8");
    *buffer_room(text, 1) = '\0';
    if (begins_with(text, "{\\rtf"))
        return error_set(error, FAULT_USAGE, "it is rich text; save it as plain text");
    return list->nul_separated || !memchr(text->data, '\0', text->size) ||
           error_set(error, FAULT_USAGE,
                     "it holds NUL bytes; save it as UTF-8 text, or add --from0 if it came from "
                     "`find -print0`");
}

char *list_file_next(struct list_file *list)
{
    while (list->at < list->text.size) {
        char *item = (char *)list->text.data + list->at;
        size_t length = strcspn(item, list->nul_separated ? "" : "\r\n");
        list->at += length + 1 + (item[length] == '\r' && item[length + 1] == '\n');
        list->line++;
        item[length] = '\0';
        if (list->nul_separated && length)
            return item;
        /* On any line, since lists get joined. */
        while (strncmp(item, UTF8_MARK, strlen(UTF8_MARK)) == 0)
            item += strlen(UTF8_MARK);
        if (item[strspn(item, " \t")] && *item != '#' && *item != ';')
            return item;
    }
    return NULL;
}

void list_file_free(struct list_file *list)
{
    buffer_free(&list->text);
}
