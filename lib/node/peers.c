#include "lib/node/peers.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/config/config.h"
#include "lib/os/fd.h"
#include "proto/card.h"
#include "proto/jsonform.h"
#include "proto/overlay.h"

#define FILE_VERSION 1
#define FILE_BYTES_MAX (8 << 20)
#define LOCK_WAIT_MS 5000
#define LOCK_RETRY_MS 5
#define NAMES_SHOWN 10

static bool check_peer(const struct msg_peer *peer, struct error *error)
{
    if (!card_check_name(peer->name, error))
        return false;
    return (card_is_fingerprint(peer->tls_sha256) && peer->port) ||
           error_set(error, FAULT_USAGE, "'%s' lacks a valid tls_sha256 or port", peer->name);
}

static bool decode(const json_t *root, struct peers *out, struct arena *arena, struct error *error)
{
    const json_t *list = json_object_get(root, "peers");
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (version > FILE_VERSION)
        return error_set(error, FAULT_USAGE, "it is from a later release of fourwire");
    if (version != FILE_VERSION || !json_is_array(list) || json_array_size(list) > LIMIT_PEERS)
        return error_set(error, FAULT_USAGE,
                         "it is not a list of at most %d peers with \"version\": 1", LIMIT_PEERS);
    out->items = arena_alloc(arena, json_array_size(list) * sizeof *out->items);
    for (; out->count < json_array_size(list); out->count++) {
        struct msg_peer *peer = &out->items[out->count];
        if (!jsonform_decode(schema_peer(), json_array_get(list, out->count), peer, arena, error) ||
            !check_peer(peer, error))
            return false;
    }
    return true;
}

static bool parse(const struct buffer *file, struct peers *out, struct arena *arena,
                  struct error *error)
{
    json_error_t problem;
    json_t *root = json_loadb((const char *)file->data, file->size, 0, &problem);
    if (!root)
        return error_set(error, FAULT_USAGE, "line %d: %s; mend it, or remove it and pair again",
                         problem.line, problem.text);
    bool ok = decode(root, out, arena, error);
    json_decref(root);
    return ok;
}

static bool load(const struct home *home, const char *name, struct peers *out, struct arena *arena,
                 struct error *error)
{
    struct home_path file = home_file(home->data, name);
    struct buffer text = {0};
    *out = (struct peers){0};
    bool ok = file_read(file.path, FILE_BYTES_MAX, &text, error)
                  ? parse(&text, out, arena, error) || error_wrap(error, "cannot use %s", file.path)
                  : error->cause == CAUSE_NOT_FOUND;
    buffer_free(&text);
    return ok;
}

bool peers_load(const struct home *home, struct peers *out, struct arena *arena,
                struct error *error)
{
    return load(home, HOME_PEERS, out, arena, error);
}

static char *encode(const struct peers *peers)
{
    json_t *list = json_array();
    for (size_t i = 0; i < peers->count; i++)
        json_array_append_new(list, jsonform_encode(schema_peer(), &peers->items[i], false));
    json_t *root = json_pack("{siso}", "version", FILE_VERSION, "peers", list);
    char *json = json_dumps(root, JSON_INDENT(2)), *text = memory_format("%s\n", json);
    free(json);
    json_decref(root);
    return text;
}

static bool save(const struct home *home, const char *name, const struct peers *peers,
                 struct error *error)
{
    char *text = encode(peers);
    bool ok = file_replace(home_file(home->data, name).path, text, strlen(text), 0600, error);
    free(text);
    return ok;
}

bool peers_load_removed(const struct home *home, struct peers *out, struct arena *arena,
                        struct error *error)
{
    return load(home, HOME_REMOVED_PEERS, out, arena, error);
}

const struct msg_peer *peers_by_name(const struct peers *peers, const char *name)
{
    for (size_t i = 0; i < peers->count; i++) {
        if (strcasecmp(peers->items[i].name, name) == 0)
            return &peers->items[i];
    }
    return NULL;
}

const struct msg_peer *peers_by_key(const struct peers *peers, const char *tls_sha256)
{
    for (size_t i = 0; i < peers->count; i++) {
        if (strcmp(peers->items[i].tls_sha256, tls_sha256) == 0)
            return &peers->items[i];
    }
    return NULL;
}

static bool find_prefix(const char *mesh_key, struct subnet *out)
{
    uint8_t key[OVERLAY_KEY_SIZE];
    if (!mesh_key || !text_unhex(key, sizeof key, mesh_key))
        return false;
    *out = overlay_prefix(key);
    return true;
}

/* By prefix, not by key: that has only 48 bits of the key's digest, so another can be found. */
const struct msg_peer *peers_mesh_rival(const struct peers *peers, const char *tls_sha256,
                                        const char *mesh_key)
{
    struct subnet claimed, held;
    if (!find_prefix(mesh_key, &claimed))
        return NULL;
    for (size_t i = 0; i < peers->count; i++) {
        const struct msg_peer *other = &peers->items[i];
        if (strcmp(other->tls_sha256, tls_sha256) != 0 && find_prefix(other->mesh_key, &held) &&
            address_equal(&held.address, &claimed.address))
            return other;
    }
    return NULL;
}

/* A false claim must not be stored: the mesh gives an address to whichever peer is listed first. */
bool peers_vet_card(const struct peers *peers, struct msg_peer *card, struct error *error)
{
    const struct msg_peer *rival = peers_mesh_rival(peers, card->tls_sha256, card->mesh_key);
    const struct msg_peer *known = peers_by_key(peers, card->tls_sha256);
    if (!rival || (known && strcmp(known->mesh_key, card->mesh_key) == 0))
        return true;
    card->mesh_key = known ? known->mesh_key : "";
    card->mesh_port = known ? known->mesh_port : 0;
    card->mesh_tcp_port = known ? known->mesh_tcp_port : 0;
    card->mesh_endpoint = known ? known->mesh_endpoint : "";
    return error_set(error, FAULT_USAGE,
                     "%s gives the mesh key of %s as its own, which is passed over; if it is a "
                     "copy, remove its " HOME_MESH_KEY " to get a new one",
                     card->name, rival->name);
}

bool peers_unknown(const struct peers *peers, const char *name, struct error *error)
{
    struct arena arena = {0};
    struct suggestion spelling = {.typed = name};
    const char *advice = "pair with `fourwire invite` there and `fourwire join` here";
    for (size_t i = 0; i < peers->count; i++) {
        text_suggest(&spelling, peers->items[i].name);
        if (i <= NAMES_SHOWN)
            advice =
                arena_format(&arena, "%s %s", i ? arena_format(&arena, "%s,", advice) : "paired:",
                             i < NAMES_SHOWN ? peers->items[i].name : "...");
    }
    if (spelling.closest)
        advice = arena_format(&arena, "did you mean '%s'?", spelling.closest);
    error_set(error, FAULT_USAGE, "no peer is named '%.100s'; %s", name, advice);
    arena_free(&arena);
    return false;
}

/* Held from before a load until after the save, so that no change is lost. Returns -1 on failure.
 */
static int lock(const struct home *home, struct error *error)
{
    if (!file_make_folders(home->data, 0700, error))
        return -1;
    struct home_path file = home_file(home->data, HOME_PEERS_LOCK);
    int fd = file_open(file.path, FILE_LOCK, error);
    if (fd < 0)
        return -1;
    for (int64_t deadline = clock_ms() + LOCK_WAIT_MS; !fd_lock(fd);) {
        if (clock_ms() > deadline) {
            error_system(error, "cannot lock %s", file.path);
            close(fd);
            return -1;
        }
        clock_sleep_ms(LOCK_RETRY_MS);
    }
    return fd;
}

static bool check_room(const struct peers *peers, const struct msg_peer *peer, struct error *error)
{
    const struct msg_peer *named = peers_by_name(peers, peer->name);
    const struct msg_peer *known = peers_by_key(peers, peer->tls_sha256);
    if (named && named != known)
        return error_set(error, FAULT_USAGE,
                         "a peer with another key is already named '%s'; if that machine was set "
                         "up anew, run `fourwire peer remove %s` first, else give this one "
                         "another name with --name",
                         named->name, named->name);
    return known || peers->count < LIMIT_PEERS ||
           error_fail(error, CAUSE_LIMIT, "the limit of %d peers is reached; remove one first",
                      LIMIT_PEERS);
}

bool peers_name_card(const struct home *home, const struct peers *peers, const char *chosen,
                     struct msg_peer *card, const char **section, struct arena *arena,
                     struct error *error)
{
    *section = NULL;
    const struct msg_peer *known = peers_by_key(peers, card->tls_sha256);
    if (*chosen || known)
        card->name = arena_text(arena, *chosen ? chosen : known->name);
    if (!card_check_name(card->name, error) || !check_room(peers, card, error))
        return false;
    if (*chosen || known)
        return true;
    struct config *config = config_load(home, error);
    if (!config)
        return false;
    *section = config_granted_to(config, card->name, arena);
    config_release(config);
    return true;
}

const char *peers_free_name(const struct config *config, const struct peers *peers,
                            const char *wanted, struct arena *arena)
{
    const char *name = wanted;
    for (unsigned n = 2; config_granted_to(config, name, arena) || peers_by_name(peers, name); n++)
        name = arena_format(arena, "%.*s-%u", LIMIT_NAME - 8, wanted, n);
    return name;
}

bool peers_refuse_name(const char *name, const char *section, struct error *error)
{
    return error_set(error, FAULT_USAGE,
                     "that node calls itself '%s', which %s in the config lists; add `--name %s` "
                     "if it is that machine, or give it another name",
                     name, section, name);
}

bool peers_name_was_anothers(const struct home *home, const struct msg_peer *card)
{
    struct arena arena = {0};
    struct peers removed;
    bool ok = load(home, HOME_REMOVED_PEERS, &removed, &arena, &(struct error){0});
    const struct msg_peer *last = ok ? peers_by_name(&removed, card->name) : NULL;
    bool anothers = !ok || (last && strcmp(last->tls_sha256, card->tls_sha256) != 0);
    arena_free(&arena);
    return anothers;
}

/* Newest first; at the limit the oldest is forgotten. */
static bool remember_removed(const struct home *home, const struct msg_peer *peer,
                             struct error *error)
{
    struct arena arena = {0};
    struct peers before, after = {arena_alloc(&arena, LIMIT_PEERS * sizeof *after.items), 1};
    /* A damaged list must not keep a peer from being removed. */
    if (!load(home, HOME_REMOVED_PEERS, &before, &arena, error))
        before.count = 0;
    after.items[0] = *peer;
    for (size_t i = 0; i < before.count && after.count < LIMIT_PEERS; i++) {
        if (strcmp(before.items[i].tls_sha256, peer->tls_sha256) != 0)
            after.items[after.count++] = before.items[i];
    }
    bool ok = save(home, HOME_REMOVED_PEERS, &after, error);
    arena_free(&arena);
    return ok;
}

/* Those whom an introducer brought go with the trust in it. */
static void drop_orphans(struct peers *peers)
{
    for (size_t i = peers->count; i--;) {
        const struct msg_peer *peer = &peers->items[i];
        const struct msg_peer *introducer = peers_by_key(peers, peer->introduced_by);
        if (*peer->introduced_by && !(introducer && introducer->introducer))
            memmove(&peers->items[i], peer + 1, (--peers->count - i) * sizeof *peer);
    }
}

bool peers_change(const struct home *home, peers_edit *edit, const void *context, bool *changed,
                  struct error *error)
{
    int held = lock(home, error);
    if (held < 0)
        return false;
    struct arena arena = {0};
    struct peers before, after = {arena_alloc(&arena, LIMIT_PEERS * sizeof *after.items), 0};
    bool ok = peers_load(home, &before, &arena, error);
    for (; ok && after.count < before.count; after.count++)
        after.items[after.count] = before.items[after.count];
    ok = ok && edit(context, &after, &arena, error);
    if (ok) {
        drop_orphans(&after);
        char *old = encode(&before), *new = encode(&after);
        *changed = strcmp(old, new) != 0;
        ok = !*changed || save(home, HOME_PEERS, &after, error);
        free(old);
        free(new);
    }
    arena_free(&arena);
    close(held);
    return ok;
}

struct addition {
    const struct msg_peer *card;
    enum peers_trust trust;
};

static bool add(const void *context, struct peers *peers, struct arena *arena, struct error *error)
{
    (void)arena;
    const struct addition *addition = context;
    struct msg_peer card = *addition->card;
    struct error claim;
    if (!check_room(peers, &card, error))
        return false;
    if (!peers_vet_card(peers, &card, &claim))
        log_warn("%s", claim.text);
    const struct msg_peer *known = peers_by_key(peers, card.tls_sha256);
    card.introducer = addition->trust == PEERS_AS_BEFORE ? known && known->introducer
                                                         : addition->trust == PEERS_INTRODUCER;
    card.trusts_us = known && known->trusts_us;
    card.introduced_by = "";
    if (known && !(card.at && *card.at))
        card.at = known->at;
    peers->items[known ? (size_t)(known - peers->items) : peers->count++] = card;
    return true;
}

bool peers_add(const struct home *home, const struct msg_peer *peer, enum peers_trust trust,
               struct error *error)
{
    return check_peer(peer, error) &&
           peers_change(home, add, &(struct addition){peer, trust}, &(bool){0}, error);
}

struct removal {
    const struct home *home;
    const char *name;
};

static bool take_out(const void *context, struct peers *peers, struct arena *arena,
                     struct error *error)
{
    (void)arena;
    const struct removal *removal = context;
    const struct msg_peer *named = peers_by_name(peers, removal->name);
    if (!named)
        return peers_unknown(peers, removal->name, error);
    if (!remember_removed(removal->home, named, error))
        log_warn("%s", error->text);
    size_t place = (size_t)(named - peers->items);
    memmove(&peers->items[place], named + 1, (--peers->count - place) * sizeof *named);
    return true;
}

bool peers_remove(const struct home *home, const char *name, struct error *error)
{
    return peers_change(home, take_out, &(struct removal){home, name}, &(bool){0}, error);
}
