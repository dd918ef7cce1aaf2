#include "lib/inifile.h"

#include <string.h>

#include "lib/text.h"

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct parse {
    struct inifile_reader *reader;
    const char *next, *end;
    char line[INIFILE_LINE_MAX + 1]; /* the current one */
    struct error *error;
};

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

static bool is_only_comment(const char *text)
{
    return strchr(";#", text[strspn(text, BLANKS)]) != NULL;
}

/* A '#' needs a blank after it too, so that "/mnt/Disk #2" stays whole. */
static char *cut_comment(char *value)
{
    for (char *at = value; *at; at++) {
        bool after_blank = at == value || strchr(BLANKS, at[-1]);
        if (after_blank && (*at == ';' || (*at == '#' && strchr(BLANKS, at[1])))) {
            *at = '\0';
            break;
        }
    }
    return trim(value);
}

static char *clean_value(char *value, struct error *error)
{
    if (*value != '"' && *value != '\'')
        return cut_comment(value);
    char *close = strchr(value + 1, *value);
    if (!close || !is_only_comment(close + 1)) {
        error_set(error, FAULT_USAGE, "the quotes in %s must enclose the whole value", value);
        return NULL;
    }
    *close = '\0';
    return value + 1;
}

static bool open_section(struct parse *parse)
{
    char *close = strchr(parse->line, ']');
    if (!close || !is_only_comment(close + 1))
        return error_set(parse->error, FAULT_USAGE,
                         "expected [SECTION] alone on the line, not '%s'", parse->line);
    *close = '\0';
    return parse->reader->section(parse->reader->context, trim(parse->line + 1), parse->error);
}

static bool take_line(struct parse *parse)
{
    const char *start = parse->next + strspn(parse->next, BLANKS);
    size_t length = strcspn(start, "\r\n");
    const char *end = start + length;
    parse->reader->line++;
    parse->next = end + (end[0] == '\r' && end[1] == '\n' ? 2 : 1);
    if (!*end && end < parse->end)
        return error_set(parse->error, FAULT_USAGE,
                         "this is not UTF-8 text; save the file as that");
    if (length > INIFILE_LINE_MAX)
        return error_set(parse->error, FAULT_USAGE, "the line is over the limit of %d bytes",
                         INIFILE_LINE_MAX);
    text_copy(parse->line, length + 1, start);
    return true;
}

/* A ':' may stand for the '=', but an IPv6 subnet on the left of '=' is full of them. */
static bool read_setting(struct parse *parse)
{
    char key[INIFILE_LINE_MAX + 1];
    text_copy(key, sizeof key, parse->line);
    char *after_word = key + strcspn(key, BLANKS "=");
    after_word += strspn(after_word, BLANKS);
    char *divide = *after_word == '=' ? after_word : strpbrk(key, "=:");
    if (!divide)
        return error_set(parse->error, FAULT_USAGE, "expected KEY = VALUE, not '%s'", key);
    *divide = '\0';
    const char *value = clean_value(trim(divide + 1), parse->error);
    return value && parse->reader->setting(parse->reader->context, trim(key), value, parse->error);
}

static bool read_line(struct parse *parse)
{
    if (!take_line(parse))
        return false;
    if (*parse->line == '[')
        return open_section(parse);
    return is_only_comment(parse->line) || read_setting(parse);
}

bool inifile_parse(const char *text, size_t size, struct inifile_reader *reader,
                   struct error *error)
{
    struct parse parse = {.reader = reader, .next = text, .end = text + size, .error = error};
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        parse.next += strlen(BYTE_ORDER_MARK);
    reader->line = 0;
    bool ok = true;
    while (ok && parse.next < parse.end)
        ok = read_line(&parse);
    /* Text copied from a web page has them, and they look like the spaces they are not. */
    if (!ok && strstr(parse.line, NO_BREAK_SPACE))
        error_prepend(error, "it has a no-break space");
    return ok;
}
