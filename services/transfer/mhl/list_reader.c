#include "services/transfer/mhl/list_reader.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/limits.h"
#include "lib/base/memory.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/manifest/manifest_file.h"
#include "services/transfer/mhl/xml_reader.h"

#define LINE_BYTES_MAX (2 * LIMIT_PATH + 80)
#define UTF8_MARK "\xef\xbb\xbf"

struct list_reader {
    list_take_fn *take;
    void *context;
    enum hash_kind short_kind; /* of a line with 32 digits */
    bool begun;
    struct xml_reader *xml; /* NULL for a receipt */
    struct buffer line;
    size_t lines;
    struct arena arena;
};

static struct blob skip_blanks(struct blob text)
{
    size_t at = text.size >= 3 && memcmp(text.data, UTF8_MARK, 3) == 0 ? 3 : 0;
    while (at < text.size && isspace(text.data[at]))
        at++;
    return (struct blob){text.data + at, text.size - at};
}

bool list_reader_sees_receipt(struct blob start)
{
    start = skip_blanks(start);
    size_t first = start.size && *start.data == '\\', end = first;
    while (end < start.size && isxdigit(start.data[end]))
        end++;
    return (end - first == 32 || end - first == 64) && end + 2 < start.size &&
           start.data[end] == ' ';
}

/* An item's paths, as people and other tools spell them, made plain. */
static bool take_item(void *context, const struct list_item *given, struct error *error)
{
    struct list_reader *reader = context;
    struct list_item item = *given;
    arena_reset(&reader->arena);
    if (item.type == LIST_PATTERN)
        return reader->take(reader->context, &item, error);
    item.path = path_tidy(given->path, &reader->arena, error);
    if (item.path && given->previous)
        item.previous = path_tidy(given->previous, &reader->arena, error);
    if (!item.path || (given->previous && !item.previous) || strlen(item.path) > LIMIT_PATH)
        return error_fail(error, CAUSE_BAD_NAME,
                          "it names '%.300s', which is not a path inside the folder",
                          item.path && given->previous ? given->previous : given->path);
    if (!*item.path)
        return item.type == LIST_FOLDER || error_fail(error, CAUSE_CORRUPT, "an entry has no path");
    return reader->take(reader->context, &item, error);
}

static bool take_line(struct list_reader *reader, struct error *error)
{
    size_t size = reader->line.size;
    buffer_add(&reader->line, "", 1);
    char *line = (char *)skip_blanks((struct blob){reader->line.data, size}).data, *hex, *path;
    bool has_nul = memchr(reader->line.data, '\0', size) != NULL;
    reader->line.size = 0;
    reader->lines++;
    if (!has_nul && (!*line || *line == '#'))
        return true;
    uint8_t bytes[HASH_BYTES_MAX];
    bool split = !has_nul && manifest_file_split_line(line, &hex, &path);
    enum hash_kind kind = split && strlen(hex) == 32 ? reader->short_kind : HASH_SHA256;
    if (!split || !hash_parse(kind, hex, bytes))
        return error_fail(error, CAUSE_CORRUPT, "line %zu is not a hash and a path", reader->lines);
    struct list_item item = {
        .type = LIST_FILE, .path = path, .size = LIST_NO_SIZE, .hashes = {1U << kind, bytes}};
    return take_item(reader, &item, error);
}

static bool feed_lines(struct list_reader *reader, struct blob piece, struct error *error)
{
    if (!piece.size)
        return take_line(reader, error);
    for (const uint8_t *at = piece.data, *end = at + piece.size; at < end;) {
        const uint8_t *newline = memchr(at, '\n', (size_t)(end - at));
        size_t size = (size_t)((newline ? newline : end) - at);
        if (reader->line.size + size > LINE_BYTES_MAX)
            return error_fail(error, CAUSE_LIMIT, "line %zu is too long for a hash and a path",
                              reader->lines + 1);
        buffer_add(&reader->line, at, size);
        if (newline && !take_line(reader, error))
            return false;
        at += size + (newline != NULL);
    }
    return true;
}

struct list_reader *list_reader_new(const char *name, list_take_fn *take, void *context)
{
    struct list_reader *reader = memory_zeroed(sizeof *reader);
    reader->take = take;
    reader->context = context;
    reader->short_kind = manifest_file_is_for_md5(name) ? HASH_MD5 : HASH_XXH128;
    return reader;
}

bool list_reader_feed(struct list_reader *reader, struct blob piece, struct error *error)
{
    if (!reader->begun) {
        reader->begun = true;
        if (!piece.size)
            return error_fail(error, CAUSE_CORRUPT, "it is empty");
        struct blob text = skip_blanks(piece);
        bool utf16 = *piece.data >= 0xfe;
        if (utf16 || (text.size && *text.data == '<')) {
            reader->xml = xml_reader_new(take_item, reader);
            piece = text;
        }
    }
    return reader->xml ? xml_reader_feed(reader->xml, piece, error)
                       : feed_lines(reader, piece, error);
}

void list_reader_free(struct list_reader *reader)
{
    if (reader->xml)
        xml_reader_free(reader->xml);
    buffer_free(&reader->line);
    arena_free(&reader->arena);
    free(reader);
}
