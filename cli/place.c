#include "cli/place.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/memory.h"
#include "lib/node/peers.h"
#include "proto/card.h"

bool place_absolute(const char *typed, const char **out, struct arena *arena, struct error *error)
{
    char here[PATH_MAX] = "";
    if (!*typed)
        return error_set(error, FAULT_USAGE, "an empty argument is not a path");
    if (*typed != '/' && !getcwd(here, sizeof here))
        return error_system(error, "cannot find the current folder");
    char *path = arena_format(arena, "%s%s%s", here, strlen(here) > 1 ? "/" : "", typed);
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        path[--length] = '\0';
    *out = path;
    return length <= LIMIT_PATH ||
           error_set(error, FAULT_USAGE, "a path is over the limit of %d bytes: %.200s...",
                     LIMIT_PATH, path);
}

/* Such a path would mean something else to the process that opens it. */
static bool names_own_descriptor(const char *path)
{
    static const char *const prefixes[] = {"/dev/fd/", "/proc/self/fd/"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return strcmp(path, "/dev/stdin") == 0;
}

static bool ends_in_dots(const char *path)
{
    const char *last = strrchr(path, '/');
    return strcmp(last, "/.") == 0 || strcmp(last, "/..") == 0;
}

bool place_source(const char *typed, const char **out, struct arena *arena, struct error *error)
{
    if (!place_absolute(typed, out, arena, error))
        return false;
    if (names_own_descriptor(*out))
        return error_set(error, FAULT_USAGE, "to send a pipe, use `- --name NAME` in place of %s",
                         typed);
    if (typed[strlen(typed) - 1] != '/' && !ends_in_dots(*out))
        return true;
    char real[PATH_MAX];
    /* A source that is missing fails alone, with the rest of the job still done. */
    if (!realpath(*out, real))
        return !ends_in_dots(*out) || error_system(error, "cannot send %s", typed);
    *out = arena_text(arena, real);
    return strcmp(real, "/") != 0 ||
           error_set(error, FAULT_USAGE, "/ has no name to arrive under; name the folders in it");
}

bool place_split(const char *typed, const char **peer, const char **path, struct arena *arena,
                 struct error *error)
{
    size_t length = strcspn(typed, ":");
    *peer = arena_copy(arena, typed, length);
    if (!typed[length] || !card_is_name(*peer))
        return error_set(
            error, FAULT_USAGE,
            "'%.200s' is not a place on a peer; write PEER: or PEER:PATH, with the colon", typed);
    *path = typed + length + 1;
    /* A habit from scp, which would leave a folder named ~ that is dangerous to remove. */
    if (strcspn(*path, "/") == 1 && **path == '~')
        return error_set(error, FAULT_USAGE,
                         "a path on %s starts in its inbox or with a share's name, not with ~",
                         *peer);
    return strlen(*path) <= LIMIT_PATH ||
           error_set(error, FAULT_USAGE, "the path on %s is over the limit of %d bytes", *peer,
                     LIMIT_PATH);
}

bool place_peer(struct invocation *self, const char *typed, const char **label)
{
    struct peers peers;
    if (!peers_load(&self->home, &peers, &self->arena, &self->error))
        return false;
    size_t length = strlen(typed);
    const char *name =
        arena_copy(&self->arena, typed, length - (length && typed[length - 1] == ':'));
    const struct msg_peer *peer = peers_by_name(&peers, name);
    if (!peer) {
        peers_unknown(&peers, name, &self->error);
        return false;
    }
    *label = peer->name;
    return true;
}
