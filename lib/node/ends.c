#include "lib/node/ends.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/node/location.h"
#include "lib/node/peers.h"
#include "proto/card.h"
#include "proto/job.h"

struct reading {
    const struct ends *ends;
    struct peers peers;
    struct msg_job_request *request;
    struct arena *arena;
    struct error *error;
};

/* What stands before the first colon, if that could be a node's name; else NULL. */
static const char *peer_part(struct reading *reading, const char *typed)
{
    size_t length = strcspn(typed, ":");
    const char *name = arena_copy(reading->arena, typed, length);
    return typed[length] && card_is_name(name) ? name : NULL;
}

static bool names_paired_node(struct reading *reading, const char *typed)
{
    const char *name = peer_part(reading, typed);
    return name && peers_by_name(&reading->peers, name);
}

static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

/* Without the slash, a peer's name that lacks its colon would be taken for a folder. */
static bool is_plainly_path(struct reading *reading, const char *typed)
{
    return strchr(typed, '/') && !peer_part(reading, typed);
}

static bool is_source_here(struct reading *reading, const char *typed)
{
    return reading->ends->fetching ? is_plainly_path(reading, typed)
                                   : !names_paired_node(reading, typed) || exists(typed);
}

static bool is_destination_here(struct reading *reading, const char *typed)
{
    if (!reading->ends->fetching)
        return is_plainly_path(reading, typed);
    return !names_paired_node(reading, typed) || (exists(typed) && strchr(typed, ':')[1]);
}

static bool read_local_sources(struct reading *reading)
{
    struct strings typed = reading->ends->sources;
    if (typed.count > LIMIT_SOURCES)
        return error_set(reading->error, FAULT_USAGE,
                         "over the limit of %d sources; send the folder that holds them",
                         LIMIT_SOURCES);
    const char **paths = arena_alloc(reading->arena, typed.count * sizeof *paths);
    reading->request->local = (struct strings){paths, typed.count};
    for (size_t i = 0; i < typed.count; i++) {
        if (!location_source(typed.items[i], &paths[i], reading->arena, reading->error))
            return false;
    }
    return true;
}

static bool read_remote_sources(struct reading *reading, const char **peer)
{
    struct strings typed = reading->ends->sources;
    const char **paths = arena_alloc(reading->arena, typed.count * sizeof *paths);
    size_t bytes = 0;
    for (size_t i = 0; i < typed.count; i++) {
        const char *name;
        if (!location_split(typed.items[i], &name, &paths[i], reading->arena, reading->error))
            return false;
        if (!*paths[i])
            return error_set(reading->error, FAULT_USAGE,
                             "name what to get, as %s:SHARE/PATH; `fourwire ls %s:` lists the "
                             "shares",
                             name, name);
        if (i && strcasecmp(name, *peer) != 0)
            return error_set(reading->error, FAULT_USAGE,
                             "the sources must all be on one machine, not on %s and %s", *peer,
                             name);
        *peer = name;
        bytes += strlen(paths[i]);
    }
    reading->request->sources = (struct strings){paths, typed.count};
    return (typed.count <= LIMIT_REMOTE_SOURCES && bytes <= LIMIT_REMOTE_SOURCE_BYTES) ||
           error_set(reading->error, FAULT_USAGE,
                     "over the limit of %d sources on a peer, or %d KiB of their paths; use a "
                     "glob, in quotes",
                     LIMIT_REMOTE_SOURCES, LIMIT_REMOTE_SOURCE_BYTES >> 10);
}

/* `*peer` stays NULL if they are on this machine. */
static bool read_sources(struct reading *reading, const char **peer)
{
    struct strings typed = reading->ends->sources;
    bool here = !typed.count || is_source_here(reading, typed.items[0]);
    for (size_t i = 1; i < typed.count; i++) {
        if (is_source_here(reading, typed.items[i]) != here)
            return error_set(reading->error, FAULT_USAGE,
                             "the sources must all be on one machine, but '%.200s' is taken for a "
                             "path here and '%.200s' for one on a peer",
                             typed.items[here ? 0 : i], typed.items[here ? i : 0]);
    }
    return here ? read_local_sources(reading) : read_remote_sources(reading, peer);
}

static bool read_get(struct reading *reading, const char *peer)
{
    struct msg_job_request *request = reading->request;
    const char **folder = arena_alloc(reading->arena, sizeof *folder);
    const char *typed = reading->ends->destination;
    request->action = job_action_name(ACTION_GET);
    request->peer = peer;
    request->remote = request->sources.items[0];
    request->local = (struct strings){folder, typed != NULL};
    return !typed || location_folder(typed, folder, reading->arena, reading->error);
}

static bool read_remote_destination(struct reading *reading)
{
    struct msg_job_request *request = reading->request;
    const char *typed = reading->ends->destination;
    if (!strpbrk(typed, ":/"))
        return error_set(reading->error, FAULT_USAGE,
                         "'%.200s' is not a place on a peer; write PEER: or PEER:PATH, with the "
                         "colon, or %.200s/ for a folder on this machine",
                         typed, *typed ? typed : ".");
    return location_split(typed, &request->peer, &request->remote, reading->arena,
                          reading->error) &&
           location_check_visible(request->remote, "the destination", reading->error);
}

static bool read_from_peer(struct reading *reading, const char *name)
{
    const struct msg_peer *peer = peers_by_name(&reading->peers, name);
    if (!peer)
        return peers_unknown(&reading->peers, name, reading->error);
    reading->request->from_peer = peer->name;
    return true;
}

bool ends_read(const struct ends *ends, struct msg_job_request *request, struct arena *arena,
               struct error *error)
{
    struct reading reading = {.ends = ends, .request = request, .arena = arena, .error = error};
    const char *from = NULL;
    request->action = job_action_name(ACTION_SEND);
    request->peer = request->from_peer = "";
    if (!peers_load(ends->home, &reading.peers, arena, error) || !read_sources(&reading, &from))
        return false;
    if (ends->destination && !is_destination_here(&reading, ends->destination))
        return read_remote_destination(&reading) && (!from || read_from_peer(&reading, from));
    if (from)
        return read_get(&reading, from);
    if (!ends->destination)
        return error_set(error, FAULT_USAGE,
                         "only a file on a peer can go to standard output; write PEER:SHARE/PATH");
    return location_folder(ends->destination, &request->remote, arena, error);
}
