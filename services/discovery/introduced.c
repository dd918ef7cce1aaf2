#include "services/discovery/introduced.h"

#include <stdlib.h>

#include "lib/base/memory.h"
#include "lib/daemon/stack.h"
#include "lib/node/introductions.h"

struct store {
    struct discovery *discovery;
    struct arena arena;
    struct introductions offer;
    void (*done)(struct discovery *discovery, const char *introducer, bool changed);
    bool changed;
};

static void write_peers(void *context)
{
    struct store *store = context;
    const struct daemon *daemon = store->discovery->daemon;
    struct error error;
    /* From the file: a name that a share lists must not be taken while that awaits a reload. */
    struct config *config = config_load(&daemon->home, &error);
    store->offer.config = config;
    if (!config ||
        !peers_load_removed(&daemon->home, &store->offer.removed, &store->arena, &error) ||
        !peers_change(&daemon->home, introductions_take, &store->offer, &store->changed, &error) ||
        (store->changed && !stack_reload(daemon->ipc, "discovery", &error)))
        log_warn("cannot take in an introducer's peers: %s", error.text);
    config_release(config);
}

static void on_written(void *context)
{
    struct store *store = context;
    if (!store->discovery->stopping)
        store->done(store->discovery, store->offer.introducer, store->changed);
    arena_free(&store->arena);
    free(store);
}

void introduced_store(struct discovery *discovery, const char *introducer, struct strings cards,
                      void (*done)(struct discovery *discovery, const char *introducer,
                                   bool changed))
{
    struct store *store = memory_zeroed(sizeof *store);
    struct arena *arena = &store->arena;
    store->discovery = discovery;
    store->done = done;
    store->offer = (struct introductions){
        .introducer = arena_text(arena, introducer),
        .cards = {arena_alloc(arena, cards.count * sizeof *cards.items), cards.count},
        .own_key = discovery->identity.tls_sha256};
    for (size_t i = 0; i < cards.count; i++)
        store->offer.cards.items[i] = arena_text(arena, cards.items[i]);
    workqueue_run(discovery->writer, write_peers, on_written, store);
}
