#include "lib/config/share_edit.h"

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

bool share_edit_remove(const struct home *home, const char *name, struct error *error)
{
    struct config_edit edit;
    bool ok = config_edit_open(&edit, home, error) && remove_lines(&edit, name, error) &&
              config_edit_save(&edit, error);
    config_edit_close(&edit);
    return ok;
}
