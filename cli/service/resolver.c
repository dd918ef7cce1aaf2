#include "cli/service/resolver.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "proto/dns.h"

#define MAC_FILE "/etc/resolver/" DNS_DOMAIN
#define SWITCH_FILE "/etc/nsswitch.conf"
#define SWITCH_ENTRY " " DNS_DOMAIN " [NOTFOUND=return]"
#define MODULE "libnss_" DNS_DOMAIN ".so.2"
#define FILE_MAX 65536
#define BLANKS " \t"

static const char *after(const char *text, const char *word)
{
    text += strspn(text, BLANKS);
    return strncmp(text, word, strlen(word)) == 0 ? text + strlen(word) : NULL;
}

/* Ours comes after a leading `files`, so that /etc/hosts still wins. */
static const char *place_in(const char *sources)
{
    const char *rest = after(sources, "files");
    return rest && strchr(BLANKS "\r\n", *rest) && !after(rest, "[") ? rest : sources;
}

const char *resolver_edit_switch(const char *text, bool with, struct arena *arena)
{
    for (const char *line = text; *line; line += *line == '\n') {
        const char *name = after(line, "hosts"), *sources = name ? after(name, ":") : NULL;
        line += strcspn(line, "\n");
        if (!sources)
            continue;
        const char *ours = strstr(sources, SWITCH_ENTRY);
        bool present = ours && ours < sources + strcspn(sources, "#\n");
        if (with == present)
            return text;
        const char *cut = present ? ours : place_in(sources);
        const char *rest = present ? cut + strlen(SWITCH_ENTRY) : cut;
        return arena_format(arena, "%.*s%s%s%s", (int)(cut - text), text, with ? SWITCH_ENTRY : "",
                            strchr(BLANKS "\r\n", *rest) ? "" : " ", rest);
    }
    return NULL;
}

/* NULL if it cannot be read. */
static const char *read_text(const char *path, struct arena *arena)
{
    struct buffer bytes = {0};
    const char *text = file_read(path, FILE_MAX, &bytes, &(struct error){0})
                           ? arena_copy(arena, bytes.data, bytes.size)
                           : NULL;
    buffer_free(&bytes);
    return text;
}

static bool module_loads(void)
{
    void *module = dlopen(MODULE, RTLD_LAZY);
    return module && dlclose(module) == 0;
}

/* A new library is in the loader's cache only after ldconfig, and this process keeps the old one.
 */
static bool check_module(const struct manager *manager)
{
    if (module_loads())
        return true;
    const char *listed = MANAGER_RUN(manager, true, "/sbin/ldconfig")
                             ? MANAGER_RUN(manager, false, "/sbin/ldconfig", "-p")
                             : NULL;
    return (listed && strstr(listed, MODULE)) ||
           error_fail(manager->error, CAUSE_NOT_FOUND,
                      "the system does not find " MODULE
                      ", which needs glibc and an installation under /usr or /usr/local");
}

static bool set_switch(const struct manager *manager, bool with)
{
    char real[PATH_MAX];
    const char *old = realpath(SWITCH_FILE, real) ? read_text(real, manager->arena) : NULL;
    const char *new = old ? resolver_edit_switch(old, with, manager->arena) : NULL;
    if (!new)
        return !with ||
               error_fail(manager->error, CAUSE_NOT_FOUND, SWITCH_FILE " has no `hosts` line");
    return (!with || check_module(manager)) &&
           (new == old || manager_write_as_root(manager, real, new));
}

bool resolver_add(const struct manager *manager)
{
    if (!manager->launchd)
        return set_switch(manager, true);
    const char *old = read_text(MAC_FILE, manager->arena);
    const char *new = arena_format(manager->arena, "nameserver 127.0.0.1\nport %d\n", DNS_PORT);
    return (old && strcmp(old, new) == 0) || manager_write_as_root(manager, MAC_FILE, new);
}

bool resolver_remove(const struct manager *manager)
{
    if (!manager->launchd)
        return set_switch(manager, false);
    return access(MAC_FILE, F_OK) < 0 || manager_copy_as_root(manager, NULL, MAC_FILE, NULL);
}
