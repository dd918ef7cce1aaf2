#include "ui/command_line.h"

#include <string.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/ipc/page_command.h"

#define COPY_OPTIONS \
    " detach dry-run mirror force overwrite update keep-both verify exclude= limit= "

/* Each option stands between spaces, and ends in `=` if it takes a value. */
static const struct allowed {
    const char *command, *options;
} allowed[] = {
    {"send", COPY_OPTIONS "name= "},
    {"get", COPY_OPTIONS},
    {"offload", " detach to= as= hash= report= reread-source "},
    {"verify", " detach "},
    {"pause", ""},
    {"resume", ""},
    {"cancel", ""},
    {"run", ""},
    {"ls", ""},
    {"mkdir", ""},
    {"mv", ""},
    {"rm", " recursive "},
    {"df", ""},
    {"share list", ""},
    {"share add", " writable peers= "},
    {"share remove", ""},
    {"trash ls", ""},
    {"trash restore", " id= "},
    {"trash empty", ""},
    {"invite", " name= at= "},
    {"join", " name= introducer "},
    {"peer remove", ""},
    {"reload", ""},
    {"up", " detach "},
};

struct line {
    struct buffer *out;
    struct arena arena;
    struct error *error;
};

static void add_word(struct line *line, const char *word)
{
    buffer_add(line->out, word, strlen(word) + 1);
}

static bool add_text(struct line *line, const char *prefix, const json_t *text)
{
    if (!json_is_string(text))
        return error_set(line->error, FAULT_USAGE, "an argument or a value is not text");
    buffer_add(line->out, prefix, strlen(prefix));
    add_word(line, text_unescape(&line->arena, json_string_value(text)));
    return line->out->size <= PAGE_COMMAND_WORD_BYTES ||
           error_set(line->error, FAULT_USAGE, "over the limit of %d MiB of arguments",
                     PAGE_COMMAND_WORD_BYTES >> 20);
}

static bool add_texts(struct line *line, const char *prefix, const json_t *texts)
{
    if (!json_is_array(texts))
        return add_text(line, prefix, texts);
    for (size_t i = 0; i < json_array_size(texts); i++) {
        if (!add_text(line, prefix, json_array_get(texts, i)))
            return false;
    }
    return true;
}

static bool add_option(struct line *line, const struct allowed *command, const char *name,
                       const json_t *value)
{
    const char *equals = json_is_true(value) ? "" : "=";
    if (strpbrk(name, " =") ||
        !strstr(command->options, arena_format(&line->arena, " %s%s ", name, equals)))
        return error_set(line->error, FAULT_USAGE, "the page may not give `%s` --%.50s%s",
                         command->command, name, equals);
    const char *word = arena_format(&line->arena, "--%s%s", name, equals);
    if (*equals)
        return add_texts(line, word, value);
    add_word(line, word);
    return true;
}

static bool add_all(struct line *line, const struct allowed *command, const json_t *request)
{
    add_word(line, "fourwire");
    char *name = arena_text(&line->arena, command->command);
    for (const char *word; (word = strsep(&name, " "));)
        add_word(line, word);
    add_word(line, "--json");
    json_t *options = json_object_get(request, "options");
    for (void *at = json_object_iter(options); at; at = json_object_iter_next(options, at)) {
        if (!add_option(line, command, json_object_iter_key(at), json_object_iter_value(at)))
            return false;
    }
    add_word(line, "--");
    const json_t *arguments = json_object_get(request, "arguments");
    return !arguments || add_texts(line, "", arguments);
}

bool command_line_build(const json_t *request, struct buffer *out, struct error *error)
{
    const char *name = json_string_value(json_object_get(request, "command"));
    for (size_t i = 0; name && i < COUNT_OF(allowed); i++) {
        if (strcmp(name, allowed[i].command) == 0) {
            struct line line = {.out = out, .error = error};
            bool ok = add_all(&line, &allowed[i], request);
            arena_free(&line.arena);
            return ok;
        }
    }
    return error_set(error, FAULT_USAGE, "the page may not run `%.50s`", name ? name : "");
}
