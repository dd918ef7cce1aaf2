#include "lib/config/config.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/address.h"
#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/config/setting.h"
#include "proto/card.h"

#define TICKET_LIFETIME 3600
#define RETRY 600
#define KEEP_PARTIALS ((uint64_t)7 * 86400)
#define KEEP_TRASH ((uint64_t)30 * 86400)

static bool set_name(struct setting_load *load, const char *value, struct error *error)
{
    load->config->name = arena_text(load->arena, value);
    return card_check_name(value, error);
}

static bool set_port(struct setting_load *load, const char *value, struct error *error)
{
    return setting_port(value, &load->config->port, error);
}

static bool set_encrypt(struct setting_load *load, const char *value, struct error *error)
{
    load->config->encrypt_always = strcasecmp(value, "always") == 0;
    return load->config->encrypt_always || strcasecmp(value, "auto") == 0 ||
           setting_expected(error, "auto or always", value);
}

static bool set_owners(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->config->owners, error);
}

static bool set_public(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->config->is_public, error);
}

static bool set_inbox(struct setting_load *load, const char *value, struct error *error)
{
    return setting_path(load, value, &load->config->inbox, error);
}

static bool set_log_level(struct setting_load *load, const char *value, struct error *error)
{
    return log_level_parse(value, &load->config->log_level) ||
           setting_expected(error, "error, warn, info or debug", value);
}

static bool set_ticket_lifetime(struct setting_load *load, const char *value, struct error *error)
{
    return setting_duration(value, &load->config->ticket_lifetime, error) &&
           (load->config->ticket_lifetime || setting_expected(error, "at least a second", value));
}

static bool set_retry(struct setting_load *load, const char *value, struct error *error)
{
    return setting_duration(value, &load->config->retry, error);
}

/* Whoever writes "7" here means days, and seconds would cost them their files. */
static bool read_keep_time(const char *value, uint64_t *out, struct error *error)
{
    if (text_number(value, 1, UINT64_MAX, &(uint64_t){0}))
        return setting_expected(error, "a time with its unit, like 7d", value);
    return setting_duration(value, out, error);
}

static bool set_keep_partials(struct setting_load *load, const char *value, struct error *error)
{
    return read_keep_time(value, &load->config->keep_partials, error);
}

static bool set_keep_trash(struct setting_load *load, const char *value, struct error *error)
{
    return read_keep_time(value, &load->config->keep_trash, error);
}

static bool set_path(struct setting_load *load, const char *value, struct error *error)
{
    return setting_path(load, value, &load->share->path, error);
}

static bool set_writable(struct setting_load *load, const char *value, struct error *error)
{
    return setting_flag(value, &load->share->writable, error);
}

static bool set_peers(struct setting_load *load, const char *value, struct error *error)
{
    struct strings peers = setting_words(load, value);
    for (size_t i = 0; i < peers.count; i++) {
        if (!card_check_name(peers.items[i], error))
            return false;
        if (peers.count > 1 && strcasecmp(peers.items[i], CONFIG_NOBODY) == 0)
            return error_set(error, FAULT_USAGE,
                             "'" CONFIG_NOBODY "' means nobody, so it stands alone; a peer "
                             "with that name needs another to be listed");
    }
    load->share->peers = peers;
    /* An empty list would read as "nobody" and mean "everybody". */
    return peers.count ||
           error_set(error, FAULT_USAGE,
                     "name a peer, write none, or remove the line to allow them all");
}

static bool select_share(struct setting_load *load, const char *name, struct error *error)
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

static bool set_share(struct setting_load *load, const char *name, const char *value,
                      struct error *error)
{
    return select_share(load, name, error) &&
           (set_path(load, value, error) || error_wrap(error, "%s", name));
}

static bool check_pattern(const char *pattern, struct error *error)
{
    if (strchr(pattern, '/') ? address_parse_subnet(pattern, &(struct subnet){0})
                             : *pattern && !strpbrk(pattern, " \t,"))
        return true;
    return setting_expected(error, "one interface name, glob or subnet", pattern);
}

static bool set_link(struct setting_load *load, const char *pattern, const char *value,
                     struct error *error)
{
    struct config *config = load->config;
    enum wire wire = wire_parse(value);
    if (!check_pattern(pattern, error))
        return false;
    if (wire == WIRE_UNKNOWN)
        return setting_expected(error, "thunderbolt, ethernet, wifi, mesh, tailnet or ignore",
                                value) ||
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

static const struct setting_key node_keys[] = {
    {"name", set_name},
    {"port", set_port},
    {"encrypt", set_encrypt},
    {"public", set_public},
    {"inbox", set_inbox},
    {"log_level", set_log_level},
    {"ticket_lifetime", set_ticket_lifetime},
    {"retry", set_retry},
    {"keep_partials", set_keep_partials},
    {"keep_trash", set_keep_trash},
    {"owners", set_owners},
    {0},
};

static const struct setting_key share_keys[] = {
    {"path", set_path},
    {"writable", set_writable},
    {"peers", set_peers},
    {0},
};

static const struct setting_section *const sections[] = {
    &(const struct setting_section){.name = "node", .keys = node_keys},
    &(const struct setting_section){.name = "links", .set = set_link},
    &(const struct setting_section){.name = "shares", .set = set_share},
    &(const struct setting_section){.name = "share", .keys = share_keys, .select = select_share},
    &jobconfig_section,
    &meshconfig_mesh,
    &meshconfig_routers,
    &meshconfig_policies,
};

static bool on_section(void *context, const char *title, struct error *error)
{
    struct setting_load *load = context;
    const char *word = arena_copy(load->arena, title, strcspn(title, " \t"));
    const char *name = title + strlen(word) + strspn(title + strlen(word), " \t");
    struct suggestion spelling = {.typed = word};
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        bool named = sections[i]->select;
        if (named != (*name != '\0'))
            continue;
        load->section = sections[i];
        if (strcasecmp(word, sections[i]->name) == 0)
            return !named || sections[i]->select(load, name, error);
        text_suggest(&spelling, sections[i]->name);
    }
    if (spelling.closest)
        return error_set(error, FAULT_USAGE, "no section [%s]; did you mean [%s%s%s]?", title,
                         spelling.closest, *name ? " " : "", name);
    return error_set(
        error, FAULT_USAGE,
        "no section [%s]; there are [node], [links], [shares], [share NAME], [job NAME], [mesh], "
        "[router NAME] and [policy NAME]",
        title);
}

static bool on_setting(void *load, const char *key, const char *value, struct error *error)
{
    return setting_apply(load, key, value, error);
}

static bool check_shares(struct setting_load *load, struct error *error)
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
    char name[256] = "";
    gethostname(name, sizeof name - 1);
    name[strcspn(name, ".")] = '\0';
    return card_is_name(name) ? arena_text(arena, name) : "node";
}

/* The name from `fourwire init` holds for a config that gives none, as one shared by machines. */
static bool find_name(const struct home *home, struct config *config, struct error *error)
{
    struct buffer file = {0};
    const char *name = "";
    bool ok = file_read(home_file(home->data, CONFIG_NAME_FILE).path, LIMIT_NAME + 2, &file, error);
    if (ok)
        name = arena_copy(&config->arena, file.data, strcspn((const char *)file.data, "\r\n"));
    buffer_free(&file);
    config->name = card_is_name(name) ? name : host_name(&config->arena);
    error->fault = FAULT_USAGE;
    return ok || error->cause == CAUSE_NOT_FOUND;
}

static struct config *config_defaults(const struct home *home)
{
    struct config *config = memory_zeroed(sizeof *config);
    config->port = CONFIG_PORT;
    config->inbox = arena_text(&config->arena, home->inbox);
    config->log_level = LOG_LEVEL_INFO;
    config->ticket_lifetime = TICKET_LIFETIME;
    config->retry = RETRY;
    config->keep_partials = KEEP_PARTIALS;
    config->keep_trash = KEEP_TRASH;
    config->shares = arena_alloc(&config->arena, LIMIT_SHARES * sizeof *config->shares);
    config->mesh = meshconfig_defaults();
    config->holders = 1;
    return config;
}

struct config *config_parse(const struct home *home, const char *text, size_t size,
                            struct error *error)
{
    struct setting_load load = {
        .config = config_defaults(home),
        .reader = {.section = on_section, .setting = on_setting, .context = &load}};
    load.mesh = &load.config->mesh;
    load.jobs = &load.config->jobs;
    load.arena = &load.config->arena;
    if (!inifile_parse(text, size, &load.reader, error) || !check_shares(&load, error) ||
        !jobconfig_finish(&load, error) || !meshconfig_finish(&load, error))
        error_prepend(error, "%s, line %u", home->config, load.reader.line);
    else if (load.config->name || find_name(home, load.config, error))
        return load.config;
    config_release(load.config);
    return NULL;
}

struct config *config_load(const struct home *home, struct error *error)
{
    struct buffer file = {0};
    struct config *config = NULL;
    if (file_read(home->config, CONFIG_BYTES_MAX, &file, error))
        config = config_parse(home, (const char *)file.data, file.size, error);
    else if (error->cause == CAUSE_NOT_FOUND)
        config = config_parse(home, "", 0, error);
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
            return strcasecmp(peer, CONFIG_NOBODY) != 0;
    }
    return share->peers.count == 0;
}

static bool is_on_peer(const char *end, const char *peer)
{
    return strncasecmp(end, peer, strlen(peer)) == 0 && end[strlen(peer)] == ':';
}

const char *config_granted_to(const struct config *config, const char *peer, struct arena *arena)
{
    for (size_t i = 0; i < config->share_count; i++) {
        const struct config_share *share = &config->shares[i];
        if (share->peers.count && config_share_admits(share, peer))
            return arena_format(arena, "[share %s]", share->name);
    }
    for (size_t i = 0; i < config->jobs.count; i++) {
        const struct jobconfig *job = &config->jobs.items[i];
        if (is_on_peer(job->to, peer) || (job->from.count && is_on_peer(job->from.items[0], peer)))
            return arena_format(arena, "[job %s]", job->name);
    }
    return meshconfig_mentions(&config->mesh, peer) ? "a [policy] or [router]" : NULL;
}
