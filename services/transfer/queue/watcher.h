/* Watches the source of one [job], on a thread of its own, and gathers what changes. Whenever it
 * begins to watch, the whole source counts as changed. For the loop's thread. */
#pragma once

#include "services/transfer/common/context.h"

struct watcher;

struct watcher_state {
    bool ready;  /* what changes from now on is seen, unless there is a problem */
    int64_t due; /* clock_ms, when watcher_take will give something; or INT64_MAX */
    char problem[ERROR_TEXT_MAX]; /* why changes go unseen, or "" */
};

/* Calls `notify` when the state may have changed in another way than by `due` moving later. */
struct watcher *watcher_start(struct context *ctx, struct config *config,
                              const struct jobconfig *job, loop_fn *notify, void *context,
                              struct error *error);
/* Does not wait for the thread. `notify` is not called again. */
void watcher_stop(struct watcher *watcher);

struct watcher_state watcher_state(struct watcher *watcher);
/* See changes_take. */
struct strings watcher_take(struct watcher *watcher, struct arena *arena);
/* Forgets the changes so far, as the whole source is about to be walked. */
void watcher_clear(struct watcher *watcher);
/* As if these had changed just now; with none, the whole source. */
void watcher_put_back(struct watcher *watcher, struct strings paths);
