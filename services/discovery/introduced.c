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

/* The files are read under the lock of the peers, so that a `peer remove` cannot come between. If
 * one is damaged, nobody is let in, but those whom the introducer has dropped still go. */
static bool take(const void *context, struct peers *peers, struct arena *arena, struct error *error)
{
    const struct store *store = context;
    const struct home *home = &store->discovery->daemon->home;
    struct introductions offer = store->offer;
    /* From the file: a name that a share lists must not be taken while that awaits a reload. */
    struct config *config = config_load(home, error);
    if (config && peers_load_removed(home, &offer.removed, arena, error)) {
        offer.config = config;
    } else {
        offer.removed.count = 0;
        log_warn("no new peer can be introduced: %s", error->text);
    }
    bool ok = introductions_take(&offer, peers, arena, error);
    config_release(config);
    return ok;
}

static void write_peers(void *context)
{
    struct store *store = context;
    const struct daemon *daemon = store->discovery->daemon;
    struct error error;
    if (!peers_change(&daemon->home, take, store, &store->changed, &error) ||
        (store->changed && !stack_reload(daemon->ipc, "discovery", &error)))
        log_warn("cannot take in an introducer's peers: %s", error.text);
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
