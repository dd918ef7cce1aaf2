#include "lib/config/inifile.h"

#include <ini.h>
#include <string.h>

#include "lib/base/text.h"

#define BLANKS " \t"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct parse {
    struct inifile_reader *reader;
    const char *next, *end;
    char line[INIFILE_LINE_MAX + 1]; /* the current one */
    bool unread; /* inih has not reported that line as a setting, and it is nothing else */
    bool failed;
    struct error *error;
};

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
    return text_trim(value, BLANKS);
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

/* inih tells of a section only with its first setting, and cuts its title at 49 bytes. */
static bool open_section(struct parse *parse)
{
    char *close = strchr(parse->line, ']');
    if (!close || !is_only_comment(close + 1))
        return error_set(parse->error, FAULT_USAGE,
                         "expected [SECTION] alone on the line, not '%s'", parse->line);
    *close = '\0';
    return parse->reader->section(parse->reader->context, text_trim(parse->line + 1, BLANKS),
                                  parse->error);
}

/* Indentation is dropped, or inih would take the line for more of the value above. */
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
    parse->unread = *start != '[' && !is_only_comment(parse->line);
    return true;
}

static char *give_line(char *out, int size, void *context)
{
    struct parse *parse = context;
    if (parse->unread)
        parse->failed =
            !error_set(parse->error, FAULT_USAGE, "expected KEY = VALUE, not '%s'", parse->line);
    if (parse->failed || parse->next >= parse->end)
        return NULL;
    parse->failed = !take_line(parse);
    /* It must not fill the buffer, or inih would take the next line for the rest of this one. */
    size_t key = strcspn(parse->line, "=:"), room = (size_t)size - 3;
    snprintf(out, (size_t)size, "%.*s%.1s", (int)(key < room ? key : room), parse->line,
             parse->line + key);
    parse->failed = parse->failed || (*parse->line == '[' && !open_section(parse));
    return parse->failed ? NULL : out;
}

static int on_setting(void *context, const char *section, const char *key, const char *value)
{
    (void)section;
    struct parse *parse = context;
    char line[INIFILE_LINE_MAX + 1];
    text_copy(line, sizeof line, parse->line);
    parse->unread = false;
    /* A one-word key before '=' may be an IPv6 subnet, which inih has split at its first ':'. */
    char *word_end = line + strcspn(line, BLANKS "="), *sign = word_end + strspn(word_end, BLANKS);
    if (*sign == '=') {
        *word_end = '\0';
        key = line;
    } else {
        sign = line + strcspn(line, "=:");
    }
    value = clean_value(text_trim(sign + 1, BLANKS), parse->error);
    parse->failed =
        !value || !parse->reader->setting(parse->reader->context, key, value, parse->error);
    return !parse->failed;
}

bool inifile_parse(const char *text, size_t size, struct inifile_reader *reader,
                   struct error *error)
{
    struct parse parse = {.reader = reader, .next = text, .end = text + size, .error = error};
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        parse.next += strlen(BYTE_ORDER_MARK);
    reader->line = 0;
    int bad_line = ini_parse_stream(give_line, &parse, on_setting, &parse);
    /* Text copied from a web page has them, and they look like the spaces they are not. */
    if (parse.failed && strstr(parse.line, NO_BREAK_SPACE))
        error_prepend(error, "it has a no-break space");
    if (parse.failed || !bad_line)
        return !parse.failed;
    reader->line = (unsigned)bad_line;
    return error_set(error, FAULT_USAGE, "expected KEY = VALUE or [SECTION]");
}
