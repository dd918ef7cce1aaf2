#include "lib/config.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/address.h"
#include "lib/duration.h"
#include "lib/file.h"
#include "lib/inifile.h"
#include "lib/memory.h"
#include "lib/spelling.h"
#include "lib/text.h"
#include "proto/card.h"

#define TICKET_LIFETIME 3600
#define RETRY 600
#define KEEP_PARTIALS ((uint64_t)7 * 86400)

struct load;

struct key {
    const char *name; /* NULL ends a table */
    bool (*set)(struct load *load, const char *value, struct error *error);
};

struct section {
    const char *name;
    const struct key *keys; /* NULL where the user makes the keys up; then `set` takes them all */
    bool (*set)(struct load *load, const char *key, const char *value, struct error *error);
};

struct load {
    struct config *config;
    struct inifile_reader reader;
    const struct section *section;
    struct config_share *share;         /* of the current [share NAME] */
    unsigned share_lines[LIMIT_SHARES]; /* where each was first named */
};

static bool expected(struct error *error, const char *what, const char *value)
{
    return error_set(error, FAULT_USAGE, "expected %s, not '%s'", what, value);
}

static bool read_path(struct load *load, const char *value, const char **out, struct error *error)
{
    const char *user = "";
    if (value[0] == '~' && (value[1] == '/' || !value[1])) {
        user = getenv("HOME");
        if (!user || *user != '/')
            return error_set(error, FAULT_USAGE, "HOME is not set, so write '%s' in full", value);
        value++;
    } else if (*value != '/') {
        return expected(error, "a path that starts with / or ~/", value);
    }
    char *path = arena_format(&load->config->arena, "%s%s", user, value);
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        path[--length] = '\0';
    *out = path;
    return length <= LIMIT_PATH ||
           error_set(error, FAULT_USAGE, "the path is over the limit of %d bytes", LIMIT_PATH);
}

static bool read_duration(const char *value, uint64_t *out, struct error *error)
{
    return duration_parse(value, out) || expected(error, "a time like " DURATION_EXAMPLES, value);
}

static bool set_name(struct load *load, const char *value, struct error *error)
{
    load->config->name = arena_text(&load->config->arena, value);
    return card_check_name(value, error);
}

static bool set_port(struct load *load, const char *value, struct error *error)
{
    uint64_t port;
    if (!text_number(value, 1, UINT16_MAX, &port))
        return expected(error, "a number from 1 to 65535", value);
    load->config->port = (uint16_t)port;
    return true;
}

static bool set_encrypt(struct load *load, const char *value, struct error *error)
{
    load->config->encrypt_always = strcasecmp(value, "always") == 0;
    return load->config->encrypt_always || strcasecmp(value, "auto") == 0 ||
           expected(error, "auto or always", value);
}

static bool set_inbox(struct load *load, const char *value, struct error *error)
{
    return read_path(load, value, &load->config->inbox, error);
}

static bool set_log_level(struct load *load, const char *value, struct error *error)
{
    return log_level_parse(value, &load->config->log_level) ||
           expected(error, "error, warn, info or debug", value);
}

static bool set_ticket_lifetime(struct load *load, const char *value, struct error *error)
{
    return read_duration(value, &load->config->ticket_lifetime, error) &&
           (load->config->ticket_lifetime || expected(error, "at least a second", value));
}

static bool set_retry(struct load *load, const char *value, struct error *error)
{
    return read_duration(value, &load->config->retry, error);
}

static bool set_keep_partials(struct load *load, const char *value, struct error *error)
{
    /* Whoever writes "7" here means days, and seconds would cost them their partial files. */
    if (text_number(value, 1, UINT64_MAX, &(uint64_t){0}))
        return expected(error, "a time with its unit, like 7d", value);
    return read_duration(value, &load->config->keep_partials, error);
}

static bool set_path(struct load *load, const char *value, struct error *error)
{
    return read_path(load, value, &load->share->path, error);
}

static bool set_writable(struct load *load, const char *value, struct error *error)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(value, words[i]) == 0) {
            load->share->writable = i % 2;
            return true;
        }
    }
    return expected(error, "yes or no", value);
}

static bool set_peers(struct load *load, const char *value, struct error *error)
{
    struct arena *arena = &load->config->arena;
    struct strings peers = {arena_alloc(arena, (strlen(value) / 2 + 1) * sizeof *peers.items), 0};
    char *list = arena_text(arena, value);
    for (const char *name; (name = strsep(&list, ", \t"));) {
        if (*name && !card_check_name(name, error))
            return false;
        if (*name)
            peers.items[peers.count++] = name;
    }
    load->share->peers = peers;
    /* An empty list would read as "nobody" and mean "everybody". */
    return peers.count ||
           error_set(error, FAULT_USAGE, "name a peer, or remove the line to allow them all");
}

static bool select_share(struct load *load, const char *name, struct error *error)
{
    struct config *config = load->config;
    if (!card_check_name(name, error))
        return false;
    if (strcasecmp(name, "inbox") == 0)
        return error_set(error, FAULT_USAGE,
                         "no share can be named 'inbox'; to move the inbox, set it in [node]");
    const struct config_share *known = config_find_share(config, name);
    size_t place = known ? (size_t)(known - config->shares) : config->share_count;
    if (place == LIMIT_SHARES)
        return error_set(error, FAULT_USAGE, "over the limit of %d shares", LIMIT_SHARES);
    load->share = &config->shares[place];
    if (!known) {
        load->share->name = arena_text(&config->arena, name);
        load->share_lines[config->share_count++] = load->reader.line;
    }
    return true;
}

static bool set_share(struct load *load, const char *name, const char *value, struct error *error)
{
    return select_share(load, name, error) &&
           (set_path(load, value, error) || error_wrap(error, "%s", name));
}

static bool check_pattern(const char *pattern, struct error *error)
{
    if (strchr(pattern, '/') ? address_parse_subnet(pattern, &(struct subnet){0})
                             : *pattern && !strpbrk(pattern, " \t,"))
        return true;
    return expected(error, "one interface name, glob or subnet", pattern);
}

static bool set_link(struct load *load, const char *pattern, const char *value, struct error *error)
{
    struct config *config = load->config;
    enum wire wire = wire_parse(value);
    if (!check_pattern(pattern, error))
        return false;
    if (wire == WIRE_UNKNOWN)
        return expected(error, "thunderbolt, ethernet, wifi, mesh, tailnet or ignore", value) ||
               error_wrap(error, "%s", pattern);
    size_t place = 0;
    while (place < config->link_count && strcmp(config->links[place].pattern, pattern) != 0)
        place++;
    if (place == LIMIT_LINKS)
        return error_set(error, FAULT_USAGE, "over the limit of %d links", LIMIT_LINKS);
    if (place == config->link_count)
        config->links = memory_resize(config->links, ++config->link_count, sizeof *config->links);
    config->links[place] =
        (struct config_link){arena_text(&config->arena, pattern), wire, load->reader.line};
    return true;
}

static const struct key node_keys[] = {
    {"name", set_name},
    {"port", set_port},
    {"encrypt", set_encrypt},
    {"inbox", set_inbox},
    {"log_level", set_log_level},
    {"ticket_lifetime", set_ticket_lifetime},
    {"retry", set_retry},
    {"keep_partials", set_keep_partials},
    {0},
};

static const struct key share_keys[] = {
    {"path", set_path},
    {"writable", set_writable},
    {"peers", set_peers},
    {0},
};

static const struct section sections[] = {
    {.name = "node", .keys = node_keys},
    {.name = "links", .set = set_link},
    {.name = "shares", .set = set_share},
    {.name = "share", .keys = share_keys},
};

static bool on_section(void *context, const char *title, struct error *error)
{
    struct load *load = context;
    const char *word = arena_copy(&load->config->arena, title, strcspn(title, " \t"));
    const char *name = title + strlen(word) + strspn(title + strlen(word), " \t");
    struct spelling spelling = {.typed = word};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        bool named = sections[i].keys == share_keys;
        if (named != (*name != '\0'))
            continue;
        load->section = &sections[i];
        if (strcasecmp(word, sections[i].name) == 0)
            return !named || select_share(load, name, error);
        spelling_consider(&spelling, sections[i].name);
    }
    if (spelling.closest)
        return error_set(error, FAULT_USAGE, "no section [%s]; did you mean [%s%s%s]?", title,
                         spelling.closest, *name ? " " : "", name);
    return error_set(error, FAULT_USAGE,
                     "no section [%s]; there are [node], [links], [shares] and [share NAME]",
                     title);
}

static bool on_setting(void *context, const char *name, const char *value, struct error *error)
{
    struct load *load = context;
    const struct section *section = load->section;
    if (!section)
        return error_set(error, FAULT_USAGE, "'%s' needs a section above it, such as [node]", name);
    if (!section->keys)
        return section->set(load, name, value, error);
    struct spelling spelling = {.typed = name};
    const char *all = NULL;
    for (const struct key *key = section->keys; key->name; key++) {
        if (strcasecmp(name, key->name) == 0)
            return key->set(load, value, error) || error_wrap(error, "%s", key->name);
    }
    for (const struct key *key = section->keys; key->name; key++) {
        spelling_consider(&spelling, key->name);
        all = all ? arena_format(&load->config->arena, "%s, %s", all, key->name) : key->name;
    }
    if (spelling.closest)
        return error_set(error, FAULT_USAGE, "no key '%s' in [%s]; did you mean '%s'?", name,
                         section->name, spelling.closest);
    return error_set(error, FAULT_USAGE, "no key '%s' in [%s], which has %s", name, section->name,
                     all);
}

static bool check_shares(struct load *load, struct error *error)
{
    for (size_t i = 0; i < load->config->share_count; i++) {
        const struct config_share *share = &load->config->shares[i];
        load->reader.line = load->share_lines[i];
        if (!share->path)
            return error_set(error, FAULT_USAGE, "the share '%s' has no path; add `path = /FOLDER`",
                             share->name);
    }
    return true;
}

static const char *host_name(struct arena *arena)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, HOST_NAME_MAX);
    name[strcspn(name, ".")] = '\0';
    return card_is_name(name) ? arena_text(arena, name) : "node";
}

/* The name from `fourwire init` holds for a config that gives none, as one shared by machines. */
static const char *default_name(const struct home *home, struct arena *arena)
{
    struct buffer file = {0};
    struct error ignored;
    const char *name = "";
    if (file_read(home_file(home->data, CONFIG_NAME_FILE).path, LIMIT_NAME + 1, &file, &ignored))
        name = arena_copy(arena, file.data, strcspn((const char *)file.data, "\n"));
    buffer_free(&file);
    return card_is_name(name) ? name : host_name(arena);
}

static struct config *config_defaults(const struct home *home)
{
    struct config *config = memory_zeroed(sizeof *config);
    config->name = default_name(home, &config->arena);
    config->port = CONFIG_PORT;
    config->inbox = arena_text(&config->arena, home->inbox);
    config->log_level = LOG_LEVEL_INFO;
    config->ticket_lifetime = TICKET_LIFETIME;
    config->retry = RETRY;
    config->keep_partials = KEEP_PARTIALS;
    config->shares = arena_alloc(&config->arena, LIMIT_SHARES * sizeof *config->shares);
    config->holders = 1;
    return config;
}

struct config *config_parse(const struct home *home, const char *text, size_t size,
                            struct error *error)
{
    struct load load = {.config = config_defaults(home),
                        .reader = {.section = on_section, .setting = on_setting, .context = &load}};
    if (inifile_parse(text, size, &load.reader, error) && check_shares(&load, error))
        return load.config;
    error_prepend(error, "%s, line %u", home->config, load.reader.line);
    config_release(load.config);
    return NULL;
}

struct config *config_load(const struct home *home, struct error *error)
{
    struct buffer file = {0};
    struct config *config = NULL;
    if (file_read(home->config, CONFIG_BYTES_MAX, &file, error))
        config = config_parse(home, (const char *)file.data, file.size, error);
    else if (error->number == ENOENT)
        config = config_defaults(home);
    else
        error->fault = FAULT_USAGE;
    buffer_free(&file);
    return config;
}

struct config *config_hold(struct config *config)
{
    config->holders++;
    return config;
}

void config_release(struct config *config)
{
    if (!config || --config->holders)
        return;
    free(config->links);
    arena_free(&config->arena);
    free(config);
}

const struct config_share *config_find_share(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->share_count; i++) {
        if (strcasecmp(config->shares[i].name, name) == 0)
            return &config->shares[i];
    }
    return NULL;
}

bool config_share_admits(const struct config_share *share, const char *peer)
{
    for (size_t i = 0; i < share->peers.count; i++) {
        if (strcasecmp(share->peers.items[i], peer) == 0)
            return true;
    }
    return share->peers.count == 0;
}
