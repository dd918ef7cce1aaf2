#include "lib/config/setting.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/base/text.h"

static bool no_such_key(struct setting_load *load, const char *name, struct error *error)
{
    const struct setting_section *section = load->section;
    struct suggestion spelling = {.typed = name};
    const char *all = NULL;
    for (const struct setting_key *key = section->keys; key->name; key++) {
        text_suggest(&spelling, key->name);
        all = all ? arena_format(load->arena, "%s, %s", all, key->name) : key->name;
    }
    if (spelling.closest)
        return error_set(error, FAULT_USAGE, "no key '%s' in [%s]; did you mean '%s'?", name,
                         section->name, spelling.closest);
    return error_set(error, FAULT_USAGE, "no key '%s' in [%s], which has %s", name, section->name,
                     all);
}

bool setting_apply(struct setting_load *load, const char *key, const char *value,
                   struct error *error)
{
    const struct setting_section *section = load->section;
    if (!section)
        return error_set(error, FAULT_USAGE, "'%s' needs a section above it, such as [node]", key);
    if (!section->keys)
        return section->set(load, key, value, error);
    for (const struct setting_key *known = section->keys; known->name; known++) {
        if (strcasecmp(key, known->name) == 0)
            return known->set(load, value, error) || error_wrap(error, "%s", known->name);
    }
    return no_such_key(load, key, error);
}

bool setting_flag(const char *value, bool *out, struct error *error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            *out = i % 2;
            return true;
        }
    }
    return setting_expected(error, "yes or no", value);
}

bool setting_port(const char *value, uint16_t *out, struct error *error)
{
    uint64_t port;
    if (!text_number(value, 1, UINT16_MAX, &port))
        return setting_expected(error, "a number from 1 to 65535", value);
    *out = (uint16_t)port;
    return true;
}

bool setting_duration(const char *value, uint64_t *out, struct error *error)
{
    return text_parse_duration(value, out) ||
           setting_expected(error, "a time like " DURATION_EXAMPLES, value);
}

bool setting_path(struct setting_load *load, const char *value, const char **out,
                  struct error *error)
{
    const char *user = "";
    if (value[0] == '~' && (value[1] == '/' || !value[1])) {
        user = getenv("HOME");
        if (!user || *user != '/')
            return error_set(error, FAULT_USAGE, "HOME is not set, so write '%s' in full", value);
        value++;
    } else if (*value != '/') {
        return setting_expected(error, "a path that starts with / or ~/", value);
    }
    char *path = arena_format(load->arena, "%s%s", user, value);
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        path[--length] = '\0';
    *out = path;
    return length <= LIMIT_PATH ||
           error_set(error, FAULT_USAGE, "the path is over the limit of %d bytes", LIMIT_PATH);
}

struct strings setting_words(struct setting_load *load, const char *value)
{
    struct arena *arena = load->arena;
    struct strings words = {arena_alloc(arena, (strlen(value) / 2 + 1) * sizeof *words.items), 0};
    char *list = arena_text(arena, value);
    for (const char *word; (word = strsep(&list, ", \t"));) {
        if (*word)
            words.items[words.count++] = word;
    }
    return words;
}
