#include "lib/config/share_edit.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/config/config_edit.h"
#include "proto/card.h"

static bool add_lines(struct config_edit *edit, const struct config_share *share,
                      struct arena *arena, struct error *error)
{
    const struct config_share *known = config_find_share(edit->config, share->name);
    if (known)
        return error_fail(error, CAUSE_EXISTS,
                          "the share '%s' exists, at %s; `fourwire share remove %s` frees its name "
                          "and keeps its files",
                          known->name, known->path, known->name);
    const char *title = arena_format(arena, "share %s", share->name), *peers = NULL;
    for (size_t i = 0; i < share->peers.count; i++) {
        const char *peer = share->peers.items[i];
        if (!card_check_name(peer, error))
            return false;
        peers = peers ? arena_format(arena, "%s, %s", peers, peer) : peer;
    }
    return config_edit_add(edit, title, "path", share->path, error) &&
           (!share->writable || config_edit_add(edit, title, "writable", "true", error)) &&
           (!peers || config_edit_add(edit, title, "peers", peers, error));
}

bool share_edit_add(const struct home *home, const struct config_share *share, struct error *error)
{
    struct stat status;
    if (!card_check_name(share->name, error))
        return false;
    if (stat(share->path, &status) < 0)
        return error_system(error, "cannot share %s", share->path);
    if (!S_ISDIR(status.st_mode))
        return error_fail(error, CAUSE_WRONG_TYPE, "cannot share %s: it is not a folder",
                          share->path);
    struct arena arena = {0};
    struct config_edit edit;
    bool ok = config_edit_open(&edit, home, error) && add_lines(&edit, share, &arena, error) &&
              config_edit_save(&edit, error);
    config_edit_close(&edit);
    arena_free(&arena);
    return ok;
}

static bool is_stricter(const struct config_share *inner, const struct config_share *outer)
{
    bool stricter =
        (outer->writable && !inner->writable) || (inner->peers.count && !outer->peers.count);
    for (size_t i = 0; i < outer->peers.count; i++) {
        const char *peer = outer->peers.items[i];
        stricter =
            stricter || (config_share_admits(outer, peer) && !config_share_admits(inner, peer));
    }
    return stricter;
}

static bool is_inside(const char *inner, const char *outer)
{
    char real_inner[PATH_MAX], real_outer[PATH_MAX];
    inner = realpath(inner, real_inner) ? real_inner : inner;
    outer = realpath(outer, real_outer) ? real_outer : outer;
    size_t length = outer[1] ? strlen(outer) : 0;
    return strncmp(inner, outer, length) == 0 && strchr("/", inner[length]);
}

static bool check_opens_nothing(const struct config *config, const char *name, struct error *error)
{
    const struct config_share *share = config_find_share(config, name);
    for (size_t i = 0; share && i < config->share_count; i++) {
        const struct config_share *outer = &config->shares[i];
        if (outer != share && is_stricter(share, outer) && is_inside(share->path, outer->path))
            return error_fail(
                error, CAUSE_PERMISSION,
                "'%s' is inside the share '%s', whose looser rules would then apply to "
                "its files; pass --force if they should",
                share->name, outer->name);
    }
    return true;
}

static bool remove_lines(struct config_edit *edit, const char *name, struct error *error)
{
    struct arena arena = {0};
    bool listed = config_edit_remove(edit, "shares", name);
    bool described = config_edit_remove(edit, arena_format(&arena, "share %s", name), NULL);
    arena_free(&arena);
    return listed || described ||
           error_fail(error, CAUSE_NO_SHARE,
                      "this node has no share '%.100s'; `fourwire share list` shows them", name);
}

bool share_edit_remove(const struct home *home, const char *name, bool force, struct error *error)
{
    struct config_edit edit;
    bool ok = config_edit_open(&edit, home, error) &&
              (force || check_opens_nothing(edit.config, name, error)) &&
              remove_lines(&edit, name, error) && config_edit_save(&edit, error);
    config_edit_close(&edit);
    return ok;
}
