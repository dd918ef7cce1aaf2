#include "services/transfer/disk/share.h"
#include "lib/os/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/os/disk.h"
#include "proto/digest.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/disk/scan.h"

#define VOLUME_FORMAT "1\n"
#define VOLUME_PREFIX "volume-"

static void record_volume(const struct home *home, const char *record, const char *path,
                          const char *known)
{
    char *real = realpath(path, NULL), *mount = real;
    while (mount && mount[1] && !disk_is_mount_point(mount))
        mount = dirname(mount);
    /* The record would go missing along with the volume that holds the node's own files. */
    struct stat volume, own;
    if (mount && mount[1] && strcmp(mount, known) != 0 && stat(mount, &volume) == 0 &&
        stat(home->state, &own) == 0 && volume.st_dev != own.st_dev) {
        struct arena arena = {0};
        struct error error;
        const char *text = arena_format(&arena, VOLUME_FORMAT "%s", mount);
        if (!file_replace(record, text, strlen(text), 0600, &error))
            log_warn("%s", error.text);
        arena_free(&arena);
    }
    free(real);
}

static struct home_path volume_record(const struct home *home, const char *path)
{
    char name[48];
    stpcpy(stpcpy(name, VOLUME_PREFIX), digest_format(digest_of(path, strlen(path))).text);
    return home_file(home->state, name);
}

bool share_has_volume(const struct home *home, const char *path)
{
    return access(volume_record(home, path).path, F_OK) == 0;
}

void share_list_mount_points(const struct home *home, struct buffer *names)
{
    DIR *entries = opendir(home->state);
    struct buffer text = {0};
    for (const struct dirent *entry; entries && (entry = readdir(entries)); text.size = 0) {
        if (strncmp(entry->d_name, VOLUME_PREFIX, strlen(VOLUME_PREFIX)) != 0 ||
            !file_read(home_file(home->state, entry->d_name).path, PATH_MAX, &text,
                       &(struct error){0}) ||
            strncmp((char *)text.data, VOLUME_FORMAT "/", strlen(VOLUME_FORMAT "/")) != 0)
            continue;
        const char *leaf = path_leaf((char *)text.data), *known = NULL;
        while ((known = scan_next_name(names, known)) && strcmp(known, leaf) != 0)
            continue;
        if (!known && *leaf && strlen(leaf) <= PATH_LISTED_NAME_MAX)
            scan_keep_name(names, leaf);
    }
    buffer_free(&text);
    if (entries)
        closedir(entries);
}

bool share_check_volume(const struct home *home, const char *path, struct error *error)
{
    struct home_path record = volume_record(home, path);
    struct buffer text = {0};
    const char *known = "";
    if (file_read(record.path, PATH_MAX, &text, error) && text.size > strlen(VOLUME_FORMAT)) {
        if (memcmp(text.data, VOLUME_FORMAT, strlen(VOLUME_FORMAT)) != 0) {
            buffer_free(&text);
            return error_set(error, FAULT_FAILED,
                             "%s is damaged or from a later release; delete it once the volume "
                             "that holds %s is mounted",
                             record.path, path);
        }
        known = (const char *)text.data + strlen(VOLUME_FORMAT);
    }
    bool present = !*known || disk_is_mount_point(known);
    if (present)
        record_volume(home, record.path, path, known);
    else
        error_set(error, FAULT_FAILED,
                  "the volume that held %s is not mounted at %s; mount it, or delete %s if the "
                  "folder has moved for good",
                  path, known, record.path);
    buffer_free(&text);
    return present;
}

static bool peers_write_in(const struct share_query *query, const char *real)
{
    const struct config *config = query->config;
    struct lookup *places = arena_alloc(query->arena, (config->share_count + 1) * sizeof *places);
    size_t count = 0;
    places[count++].path = config->inbox;
    for (size_t i = 0; i < config->share_count; i++) {
        if (config->shares[i].writable)
            places[count++].path = config->shares[i].path;
    }
    lookup_all(places, count, LOOKUP_NAMES, LOOKUP_BRIEF_MS, query->arena);
    bool writable = false;
    for (size_t i = 0; i < count; i++)
        writable = writable || path_beneath(real, places[i].real);
    return writable;
}

/* One share may lie inside another, where a peer that makes or replaces a link would choose what
 * the path leads to. No peer can replace a folder on that path (share_fixed_places), so what passes
 * here stays as it is. */
static bool check_lookup(const struct share_query *query, const struct lookup *lookup,
                         struct error *error)
{
    const struct lookup_entry *last = &lookup->entries[lookup->count - 1];
    for (const struct lookup_entry *link = lookup->entries; link < last; link++) {
        if (peers_write_in(query, dirname(arena_text(query->arena, link->path))))
            return error_set(error, FAULT_FAILED,
                             "%s is a link where peers can write, so it is not followed; give the "
                             "folder's real path in the config",
                             link->path);
    }
    errno = lookup->number;
    if (errno)
        return error_system(error, "%s%s", last->path,
                            errno == EPERM ? "" : " (is its volume mounted?)");
    return S_ISDIR(last->status.st_mode) ||
           error_set(error, FAULT_FAILED, "%s is not a folder", last->path);
}

static const char *title_of(const struct config_share *share, struct arena *arena)
{
    return share ? arena_format(arena, "the share '%s'", share->name) : "the inbox";
}

/* `share` is NULL for the inbox. */
static bool check_folder(const struct share_query *query, const struct config_share *share,
                         const struct lookup *lookup, struct error *error)
{
    const char *title = title_of(share, query->arena);
    if (lookup->stalled)
        return error_fail(error, CAUSE_TIMED_OUT,
                          "%s at %s does not answer; its disk or server may have stalled", title,
                          lookup->path);
    if (share_check_volume(query->home, lookup->path, error) && check_lookup(query, lookup, error))
        return true;
    error_prepend(error, "%s at %s cannot be opened", title, lookup->path);
    return error_because(error, CAUSE_NO_VOLUME);
}

struct share_status *share_survey(const struct share_query *query, size_t *count)
{
    const struct config *config = query->config;
    struct share_status *found =
        arena_alloc(query->arena, (config->share_count + 1) * sizeof *found);
    struct lookup *lookups = arena_alloc(query->arena, (config->share_count + 1) * sizeof *lookups);
    *count = !query->peer;
    for (size_t i = 0; i < config->share_count; i++) {
        if (!query->peer || config_share_admits(&config->shares[i], query->peer))
            found[(*count)++].share = &config->shares[i];
    }
    for (size_t i = 0; i < *count; i++)
        lookups[i].path = found[i].share ? found[i].share->path : config->inbox;
    lookup_all(lookups, *count, LOOKUP_VOLUME, LOOKUP_BRIEF_MS, query->arena);
    for (size_t i = 0; i < *count; i++) {
        struct error error;
        found[i].name = found[i].share ? found[i].share->name : SHARE_INBOX;
        found[i].stalled = lookups[i].stalled;
        found[i].withheld = system_withholds_file(lookups[i].number);
        found[i].path = lookups[i].real;
        found[i].mtime = lookups[i].entries[lookups[i].count - 1].status.st_mtime;
        if (!check_folder(query, found[i].share, &lookups[i], &error))
            found[i].problem = arena_text(query->arena, error.text);
    }
    return found;
}

static bool is_same_folder(const struct lookup *a, const struct lookup *b)
{
    const struct stat *x = &a->entries[a->count - 1].status, *y = &b->entries[b->count - 1].status;
    return !a->number && !b->number && x->st_dev == y->st_dev && x->st_ino == y->st_ino;
}

/* Forbids the folder of each share that would refuse what the peer is about to do. A share that
 * holds this one does not count: the owner chose to open this part of it. Nor does a share of the
 * inbox itself, which only makes the inbox readable, or a read-only share of this very folder. */
static void forbid_stricter(const struct share_query *query, bool writing, const struct lookup *own,
                            struct share *out)
{
    const struct config *config = query->config;
    struct lookup *lookups = arena_alloc(query->arena, config->share_count * sizeof *lookups);
    const char **reasons =
        (const char **)arena_alloc(query->arena, config->share_count * sizeof(char *));
    bool *admitted = arena_alloc(query->arena, config->share_count * sizeof *admitted);
    size_t count = 0;
    for (size_t i = 0; i < config->share_count; i++) {
        const struct config_share *share = &config->shares[i];
        admitted[count] = config_share_admits(share, query->peer);
        if (!admitted[count])
            reasons[count] = "it belongs to a share that is not open to this peer";
        else if (writing && !share->writable)
            reasons[count] = arena_format(
                query->arena, "it belongs to the share '%s', which is read-only", share->name);
        else
            continue;
        lookups[count++].path = share->path;
    }
    lookup_all(lookups, count, LOOKUP_NAMES, LOOKUP_BRIEF_MS, query->arena);
    for (size_t i = 0; i < count; i++) {
        if (!(out->is_inbox || admitted[i]) || !is_same_folder(own, &lookups[i]))
            access_forbid(&out->access, &lookups[i], reasons[i], query->arena);
    }
}

/* The inbox may be anywhere, even the node's data folder itself; the files in that are still kept
 * from peers, one by one. */
static bool check_allowed(const struct share_query *query, const struct lookup *own,
                          const struct share *share, struct error *error)
{
    if (share->is_inbox)
        return true;
    struct lookup state = {.path = query->home->state}, inbox = {.path = query->config->inbox};
    const char *reason =
        access_refusal(&share->access, -1, "", &own->entries[own->count - 1].status);
    lookup_now(&state, query->arena);
    if (!reason && path_beneath(own->real, state.real)) {
        lookup_all(&inbox, 1, LOOKUP_NAMES, LOOKUP_BRIEF_MS, query->arena);
        if (!path_beneath(inbox.real, state.real) || !path_beneath(own->real, inbox.real))
            reason = "it is in the node's own state folder, which no peer may use";
    }
    return !reason ||
           error_fail(error, CAUSE_PERMISSION, "the folder of the share '%s' cannot be used: %s",
                      share->name, reason);
}

/* Sets `*share` to NULL for the inbox, and moves `*path` past the name that it begins with. */
static bool choose(const struct share_query *query, enum share_use use, const char **path,
                   const struct config_share **share, struct error *error)
{
    size_t length = strcspn(*path, "/");
    const char *name = arena_copy(query->arena, *path, length);
    *share = config_find_share(query->config, name);
    if (!*share && (use == SHARE_WRITE || use == SHARE_INSPECT))
        return true;
    bool inbox = strcasecmp(name, SHARE_INBOX) == 0;
    if (inbox && use != SHARE_WRITE_NAMED)
        return error_fail(error, CAUSE_NO_SHARE,
                          "no share 'inbox' is open to this peer: peers can only send to an inbox, "
                          "unless `fourwire share add` there shares its folder");
    if (*share ? !config_share_admits(*share, query->peer) : !inbox)
        return error_fail(error, CAUSE_NO_SHARE,
                          "no share '%s' is open to this peer; `fourwire ls PEER:` lists them",
                          name);
    if (*share && use >= SHARE_WRITE && !(*share)->writable)
        return error_fail(
            error, CAUSE_PERMISSION,
            "the share '%s' is read-only; its owner can set `writable = true` in [share %s]",
            (*share)->name, (*share)->name);
    *path += length + ((*path)[length] == '/');
    return true;
}

bool share_open(const struct share_query *query, enum share_use use, const char *path,
                struct share *out, struct error *error)
{
    const struct config_share *share;
    *out = (struct share){.root = -1, .rest = path_tidy(path, query->arena, error)};
    if (!out->rest || !choose(query, use, &out->rest, &share, error))
        return false;
    struct lookup own = {.path = share ? share->path : query->config->inbox};
    lookup_all(&own, 1, LOOKUP_VOLUME,
               use == SHARE_INSPECT ? LOOKUP_BRIEF_MS
               : use == SHARE_LIST  ? SHARE_LIST_MS
                                    : SHARE_WAKE_MS,
               query->arena);
    if (!check_folder(query, share, &own, error))
        return false;
    out->name = share ? share->name : SHARE_INBOX;
    out->is_inbox = !share;
    out->path = own.real;
    access_forbid_home(&out->access, query->home, query->arena);
    forbid_stricter(query, use >= SHARE_WRITE, &own, out);
    if (!check_allowed(query, &own, out, error))
        return false;
    out->root = open(out->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (out->root < 0 && errno == EACCES)
        out->root = disk_open_for_search(out->path);
    return out->root >= 0 || error_system(error, "%s at %s cannot be opened",
                                          title_of(share, query->arena), out->path);
}

void share_fixed_places(const struct share_query *query, struct access *out)
{
    const struct config *config = query->config;
    size_t count = config->share_count + 1;
    struct lookup *places = arena_alloc(query->arena, count * sizeof *places);
    for (size_t i = 0; i < count; i++)
        places[i].path = i ? config->shares[i - 1].path : config->inbox;
    lookup_all(places, count, LOOKUP_NAMES, LOOKUP_BRIEF_MS, query->arena);
    *out = (struct access){0};
    access_forbid_home(out, query->home, query->arena);
    for (size_t i = 0; i < count; i++)
        access_forbid(out, &places[i], "it is or holds the folder of a share or the inbox",
                      query->arena);
}

const char *share_near_miss(const struct share_query *query, const char *typed)
{
    struct suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < query->config->share_count; i++) {
        if (config_share_admits(&query->config->shares[i], query->peer))
            text_suggest(&suggestion, query->config->shares[i].name);
    }
    return suggestion.closest;
}
