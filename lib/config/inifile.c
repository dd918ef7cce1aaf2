#include "lib/config/inifile.h"

#include <string.h>

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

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

static bool read_section(char *line, struct inifile_reader *reader, struct error *error)
{
    char *close = strchr(line, ']');
    if (!close || !is_only_comment(close + 1))
        return error_set(error, FAULT_USAGE, "expected [SECTION] alone on the line, not '%s'",
                         line);
    *close = '\0';
    return reader->section(reader->context, trim(line + 1), error);
}

static bool read_setting(char *line, struct inifile_reader *reader, struct error *error)
{
    /* ':' separates too, but not in a one-word key before '=', which may be an IPv6 subnet. */
    char *sign = line + strcspn(line, BLANKS "=");
    sign += strspn(sign, BLANKS);
    if (*sign != '=')
        sign = strpbrk(line, "=:");
    if (!sign)
        return error_set(error, FAULT_USAGE, "expected KEY = VALUE, not '%s'", line);
    *sign = '\0';
    const char *value = clean_value(trim(sign + 1), error);
    return value && reader->setting(reader->context, trim(line), value, error);
}

static bool read_line(const char *start, size_t length, struct inifile_reader *reader,
                      struct error *error)
{
    char copy[INIFILE_LINE_MAX + 1];
    if (length > INIFILE_LINE_MAX)
        return error_set(error, FAULT_USAGE, "the line is over the limit of %d bytes",
                         INIFILE_LINE_MAX);
    memcpy(copy, start, length);
    copy[length] = '\0';
    /* Text copied from a web page has them, and they look like spaces. */
    bool odd_space = strstr(copy, NO_BREAK_SPACE);
    if (is_only_comment(copy) || (*copy == '[' ? read_section : read_setting)(copy, reader, error))
        return true;
    return odd_space && error_wrap(error, "it has a no-break space");
}

bool inifile_parse(const char *text, size_t size, struct inifile_reader *reader,
                   struct error *error)
{
    const char *end = text + size;
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    for (reader->line = 0; text < end;) {
        reader->line++;
        text += strspn(text, BLANKS);
        const char *stop = text + strcspn(text, "\r\n");
        if (!*stop && stop < end)
            return error_set(error, FAULT_USAGE, "this is not UTF-8 text; save the file as that");
        if (!read_line(text, (size_t)(stop - text), reader, error))
            return false;
        text = stop + (stop[0] == '\r' && stop[1] == '\n' ? 2 : 1);
    }
    return true;
}
