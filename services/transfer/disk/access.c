#include "services/transfer/disk/access.h"

#include <dirent.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/memory.h"
#include "lib/config/config.h"
#include "lib/os/disk.h"
#include "services/transfer/disk/path.h"

#define OWN_FILES "it is one of the node's own files or folders, which no peer may use"

struct access_rule {
    struct access_rule *next;
    const char *name, *reason;
    const struct lookup_entry *entry; /* NULL for that name in any folder */
    const char *folded;               /* `name`, after path_fold */
};

static void add(struct access *access, struct access_rule rule, struct arena *arena)
{
    char *folded = path_fold(rule.name, strlen(rule.name));
    rule.folded = folded ? arena_text(arena, folded) : rule.name;
    free(folded);
    rule.next = access->rules;
    access->rules = memcpy(arena_alloc(arena, sizeof rule), &rule, sizeof rule);
}

void access_forbid(struct access *access, const struct lookup *lookup, const char *reason,
                   struct arena *arena)
{
    for (size_t i = 0; i < lookup->count; i++) {
        const struct lookup_entry *entry = &lookup->entries[i];
        add(access, (struct access_rule){NULL, path_leaf(entry->path), reason, entry, NULL}, arena);
    }
    /* The volume may wake while the job runs. */
    if (lookup->stalled && !lookup->entries[lookup->count - 1].status.st_mode)
        add(access, (struct access_rule){NULL, path_leaf(lookup->real), reason, NULL, NULL}, arena);
}

static void forbid_own(struct access *access, const char *path, struct arena *arena)
{
    struct lookup lookup = {.path = path};
    lookup_now(&lookup, arena);
    access_forbid(access, &lookup, OWN_FILES, arena);
}

void access_forbid_home(struct access *access, const struct home *home, struct arena *arena)
{
    static const char *const files[] = {HOME_KEY,           HOME_CERTIFICATE, HOME_MESH_KEY,
                                        HOME_PEERS,         HOME_PEERS_LOCK,  HOME_REMOVED_PEERS,
                                        HOME_METRICS_TOKEN, CONFIG_NAME_FILE};
    const char *paths[] = {home->data, home->state, home->run, home->config,
                           dirname(arena_text(arena, home->config))};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        forbid_own(access, paths[i], arena);
    /* Any of these may be a link to somewhere else, or have a second name there. */
    for (size_t i = 0; i < COUNT_OF(files); i++)
        forbid_own(access, home_file(home->data, files[i]).path, arena);
    DIR *entries = opendir(home->state);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (*entry->d_name != '.' && entry->d_type != DT_REG && strcmp(entry->d_name, "inbox") != 0)
            forbid_own(access, home_file(home->state, entry->d_name).path, arena);
    }
    if (entries)
        closedir(entries);
}

static bool is_same(const struct stat *known, const struct stat *other)
{
    return known->st_ino == other->st_ino && known->st_dev == other->st_dev && known->st_mode;
}

/* FAT and FUSE may give a folder a new inode number at any time, so its path is asked again. */
static bool is_rules_folder(const struct lookup_entry *entry, int folder)
{
    struct stat ours, theirs;
    if (fstat(folder, &ours) < 0 || is_same(&entry->folder, &ours))
        return true;
    struct arena arena = {0};
    bool same = entry->folder.st_dev == ours.st_dev && !disk_names_are_exact(folder) &&
                stat(dirname(arena_text(&arena, entry->path)), &theirs) == 0 &&
                is_same(&theirs, &ours);
    arena_free(&arena);
    return same;
}

static bool names(const struct access_rule *rule, int folder, const char *name, const char *folded)
{
    /* Comparing the first letters spares nearly every call. */
    return *name && (*folded | ' ') == (*rule->folded | ' ') &&
           strcasecmp(folded, rule->folded) == 0 &&
           (!rule->entry || is_rules_folder(rule->entry, folder)) &&
           (strcmp(name, rule->name) == 0 || !disk_names_are_exact(folder));
}

const char *access_refusal(const struct access *access, int folder, const char *name,
                           const struct stat *status)
{
    const struct access_rule *rule = access ? access->rules : NULL;
    char *folded = !rule || path_is_ascii(name) ? NULL : path_fold(name, strlen(name));
    while (rule && !(status && rule->entry && is_same(&rule->entry->status, status)) &&
           !names(rule, folder, name, folded ? folded : name))
        rule = rule->next;
    free(folded);
    return rule ? rule->reason : NULL;
}

bool access_needs_exact_name(const struct access *access, dev_t device, const char *name)
{
    if (!access)
        return false;
    /* Another spelling of the trash's name, or its short name on FAT. */
    bool needed = *name == '.' || strchr(name, '~');
    for (const struct access_rule *rule = access->rules; rule && !needed; rule = rule->next)
        needed = rule->entry && rule->entry->folder.st_dev == device;
    return needed;
}

static bool is_at_or_above(const struct stat *folder, const char *path)
{
    struct arena arena = {0};
    struct stat status;
    char *above = arena_text(&arena, path);
    bool found = false;
    for (char *end = strchr(above, '\0'); end && end > above && !found; end = strrchr(above, '/')) {
        *end = '\0';
        found = lstat(above, &status) == 0 && is_same(&status, folder);
    }
    arena_free(&arena);
    return found;
}

const char *access_holds(const struct access *access, const struct stat *status)
{
    for (const struct access_rule *rule = access ? access->rules : NULL; rule; rule = rule->next) {
        if (rule->entry && is_at_or_above(status, rule->entry->path))
            return rule->reason;
    }
    return NULL;
}
