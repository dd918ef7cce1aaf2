#include "lib/config/config_edit.h"

#include <ctype.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/config/inifile.h"

#define BLANKS " \t"

/* Finds the lines of one section, or of one key in it. */
struct search {
    struct inifile_reader reader;
    const char *title, *key;
    bool inside;
    struct buffer lines; /* their numbers, as unsigned */
};

static bool is_same_title(const char *a, const char *b)
{
    size_t word = strcspn(a, BLANKS);
    return word == strcspn(b, BLANKS) && strncasecmp(a, b, word) == 0 &&
           strcasecmp(a + word + strspn(a + word, BLANKS), b + word + strspn(b + word, BLANKS)) ==
               0;
}

static bool on_section(void *context, const char *title, struct error *error)
{
    (void)error;
    struct search *search = context;
    search->inside = is_same_title(title, search->title);
    if (search->inside && !search->key)
        buffer_add(&search->lines, &search->reader.line, sizeof(unsigned));
    return true;
}

static bool on_setting(void *context, const char *key, const char *value, struct error *error)
{
    (void)value;
    (void)error;
    struct search *search = context;
    if (search->inside && (!search->key || strcasecmp(key, search->key) == 0))
        buffer_add(&search->lines, &search->reader.line, sizeof(unsigned));
    return true;
}

static const char *text_of(const struct config_edit *edit)
{
    return (const char *)edit->text.data;
}

/* The caller frees the numbers. */
static unsigned *find_lines(const struct config_edit *edit, const char *title, const char *key,
                            size_t *count)
{
    struct search search = {{on_section, on_setting, &search, 0}, title, key, false, {0}};
    inifile_parse(text_of(edit), edit->text.size, &search.reader, &(struct error){0});
    *count = search.lines.size / sizeof(unsigned);
    return (unsigned *)(void *)search.lines.data;
}

/* The offset `count` lines on from `start`. */
static size_t skip_lines(const struct config_edit *edit, size_t start, unsigned count)
{
    const char *at = text_of(edit) + start;
    for (; count && *at; count--) {
        at += strcspn(at, "\r\n");
        at += at[0] == '\r' && at[1] == '\n' ? 2 : *at != '\0';
    }
    return (size_t)(at - text_of(edit));
}

static void replace_range(struct config_edit *edit, size_t start, size_t end, const char *text)
{
    struct buffer out = {0};
    buffer_add(&out, edit->text.data, start);
    buffer_add(&out, text, strlen(text));
    buffer_add(&out, edit->text.data + end, edit->text.size - end + 1);
    out.size--;
    buffer_free(&edit->text);
    edit->text = out;
}

bool config_edit_open(struct config_edit *edit, const struct home *home, struct error *error)
{
    *edit = (struct config_edit){.home = home, .lock = -1};
    struct home_path copy = home_file(home->config, "");
    const char *folder = dirname(copy.path);
    if (!file_make_folders(folder, 0700, error))
        return false;
    /* The folder, as saving replaces the file. A volume with no locks only loses this guard. */
    edit->lock = file_open(folder, FILE_READ, error);
    if (edit->lock < 0)
        return false;
    flock(edit->lock, LOCK_EX);
    if (!file_read(home->config, CONFIG_BYTES_MAX, &edit->text, error)) {
        if (error->cause != CAUSE_NOT_FOUND)
            return false;
        *buffer_room(&edit->text, 1) = '\0';
    }
    edit->config = config_parse(home, text_of(edit), edit->text.size, error);
    return edit->config != NULL;
}

void config_edit_close(struct config_edit *edit)
{
    if (edit->lock >= 0)
        close(edit->lock);
    config_release(edit->config);
    buffer_free(&edit->text);
}

bool config_edit_remove(struct config_edit *edit, const char *title, const char *key)
{
    size_t count, kept = 0, read = 0;
    unsigned *lines = find_lines(edit, title, key, &count), line = 1;
    for (size_t i = 0; i < count; line = lines[i++] + 1) {
        size_t start = skip_lines(edit, read, lines[i] - line);
        size_t end = skip_lines(edit, start, 1);
        memmove(edit->text.data + kept, edit->text.data + read, start - read);
        kept += start - read;
        read = end;
    }
    replace_range(edit, kept, read, "");
    free(lines);
    return count;
}

/* What must stand on both sides of the value for it to be read back as it is; NULL if none will. */
static const char *quote_for(const char *value)
{
    size_t length = strlen(value);
    if (strpbrk(value, "\r\n"))
        return NULL;
    if (length && !strpbrk(value, ";#") && !strchr("\"'" BLANKS, *value) &&
        !isblank((unsigned char)value[length - 1]))
        return "";
    return !strchr(value, '"') ? "\"" : !strchr(value, '\'') ? "'" : NULL;
}

bool config_edit_add(struct config_edit *edit, const char *title, const char *key,
                     const char *value, struct error *error)
{
    const char *quote = quote_for(value), *text = text_of(edit);
    if (strpbrk(title, "\r\n]") || key[strcspn(key, "\r\n=:;#[" BLANKS)])
        return error_set(error, FAULT_USAGE, "'%.100s' in [%.100s] cannot be a setting", key,
                         title);
    if (!quote)
        return error_set(error, FAULT_USAGE,
                         "the config cannot hold '%.200s': it has a line break, or quotes of both "
                         "kinds",
                         value);
    size_t count;
    unsigned *lines = find_lines(edit, title, NULL, &count);
    size_t at = count ? skip_lines(edit, 0, lines[count - 1]) : edit->text.size;
    const char *newline = strstr(text, "\r\n") ? "\r\n" : "\n";
    bool after_blank_line =
        at <= strlen(newline) || (text[at - 1] == '\n' && text[at - 1 - strlen(newline)] == '\n');
    char *heading = memory_format("%s[%s]%s", after_blank_line ? "" : newline, title, newline);
    char *added =
        memory_format("%s%s%s = %s%s%s%s", at && !strchr("\r\n", text[at - 1]) ? newline : "",
                      count ? "" : heading, key, quote, value, quote, newline);
    replace_range(edit, at, at, added);
    free(added);
    free(heading);
    free(lines);
    return true;
}

bool config_edit_save(struct config_edit *edit, struct error *error)
{
    if (edit->text.size > CONFIG_BYTES_MAX)
        return error_set(error, FAULT_USAGE, "the config would be over the limit of %d bytes",
                         CONFIG_BYTES_MAX);
    struct config *config = config_parse(edit->home, text_of(edit), edit->text.size, error);
    if (!config)
        return error_wrap(error, "the config was not changed");
    config_release(config);
    struct stat status;
    mode_t mode = stat(edit->home->config, &status) == 0 ? status.st_mode & 0777 : 0600;
    return file_replace(edit->home->config, edit->text.data, edit->text.size, mode, error);
}
