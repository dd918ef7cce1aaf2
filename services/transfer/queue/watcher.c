#include "services/transfer/queue/watcher.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/wakeup.h"
#include "lib/os/watch.h"
#include "services/transfer/disk/path.h"
#include "services/transfer/queue/change_filter.h"
#include "services/transfer/queue/changes.h"

#define CHECK_ROOT_MS 2000
#define TRY_AGAIN_MS 600000 /* to watch what could not be watched */
#define BREATH_MS 5         /* lets events pile up, so that the system merges those of one file */

struct watcher {
    atomic_uint holders;
    struct context *ctx;
    struct config *config;
    const struct jobconfig *job;
    atomic_bool stop, posted;
    int wakeup;
    loop_fn *notify;
    void *context;

    /* The thread's. */
    struct watch *watch; /* may be NULL */
    struct stat root;    /* zeros if it is missing */
    struct change_filter *filter;
    char *own[3]; /* the folders in the source that a run itself writes in, or NULL */

    pthread_mutex_t lock;
    struct changes changes;
    struct watcher_state state;
};

static void release(struct watcher *watcher)
{
    if (--watcher->holders)
        return;
    changes_clear(&watcher->changes);
    wakeup_close(watcher->wakeup);
    config_release(watcher->config);
    free(watcher);
}

static void deliver(void *context)
{
    struct watcher *watcher = context;
    watcher->posted = false;
    if (!watcher->stop)
        watcher->notify(watcher->context);
    release(watcher);
}

static void tell_loop(struct watcher *watcher)
{
    if (atomic_exchange(&watcher->posted, true))
        return;
    watcher->holders++;
    loop_post(watcher->ctx->loop, deliver, watcher);
}

/* Else each run would cause another. */
static void find_own_folders(struct watcher *watcher)
{
    const char *folders[] = {watcher->ctx->home->state, watcher->ctx->home->run, watcher->job->to};
    char root[PATH_MAX], real[PATH_MAX];
    bool has_root = realpath(watcher->job->from.items[0], root);
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        bool exists = has_root && *folders[i] == '/' && realpath(folders[i], real);
        const char *inside = exists ? path_beneath(real, root) : NULL;
        free(watcher->own[i]);
        watcher->own[i] = inside && *inside ? memory_text(inside) : NULL;
    }
}

static bool is_ignored(const struct watcher *watcher, const char *path, bool is_folder)
{
    for (size_t i = 0; i < COUNT_OF(watcher->own); i++) {
        if (watcher->own[i] && path_beneath(path, watcher->own[i]))
            return true;
    }
    return change_filter_skips(watcher->filter, path, is_folder);
}

static bool skips(void *watcher, const char *path)
{
    return is_ignored(watcher, path, true);
}

static void on_changed(void *context, const char *path)
{
    struct watcher *watcher = context;
    if (*path && is_ignored(watcher, path, false))
        return;
    pthread_mutex_lock(&watcher->lock);
    bool first = !watcher->changes.count;
    changes_add(&watcher->changes, S_ISDIR(watcher->root.st_mode) ? path : "", clock_ms());
    pthread_mutex_unlock(&watcher->lock);
    if (first)
        tell_loop(watcher);
}

static void set_problem(struct watcher *watcher, const char *problem)
{
    pthread_mutex_lock(&watcher->lock);
    bool is_news = !watcher->state.ready || strcmp(watcher->state.problem, problem) != 0;
    watcher->state.ready = true;
    text_copy(watcher->state.problem, sizeof watcher->state.problem, problem);
    pthread_mutex_unlock(&watcher->lock);
    if (is_news && *problem)
        log_warn("job %s: %s", watcher->job->name, problem);
    if (is_news)
        tell_loop(watcher);
}

/* True if another folder, or none, has taken its place, as when a volume comes or goes. */
static bool look_at_root(struct watcher *watcher)
{
    struct stat before = watcher->root;
    if (stat(watcher->job->from.items[0], &watcher->root) < 0)
        watcher->root = (struct stat){0};
    return before.st_dev != watcher->root.st_dev || before.st_ino != watcher->root.st_ino;
}

static void close_watch(struct watcher *watcher)
{
    if (watcher->watch)
        watch_close(watcher->watch);
    watcher->watch = NULL;
}

/* A missing source is no problem of the watch: the run that follows reports it. */
static void open_watch(struct watcher *watcher)
{
    struct watch_client client = {on_changed, skips, watcher, &watcher->stop};
    struct error error = {0};
    close_watch(watcher);
    find_own_folders(watcher);
    if (watcher->root.st_mode)
        watcher->watch = watch_open(watcher->job->from.items[0], &client, &error);
    on_changed(watcher, "");
    set_problem(watcher,
                watcher->watch && watch_is_complete(watcher->watch, &error) ? "" : error.text);
}

static void read_events(struct watcher *watcher)
{
    struct error error;
    struct pollfd fds[] = {
        {.fd = watcher->wakeup, .events = POLLIN},
        {.fd = watcher->watch ? watch_fd(watcher->watch) : -1, .events = POLLIN}};
    if (poll(fds, 2, 0) == 0 && poll(fds, 2, CHECK_ROOT_MS) > 0)
        clock_sleep_ms(BREATH_MS);
    if (!fds[1].revents)
        return;
    watch_read(watcher->watch);
    if (!watch_is_complete(watcher->watch, &error))
        set_problem(watcher, error.text);
}

static void run(void *context)
{
    struct watcher *watcher = context;
    watcher->filter = change_filter_new(watcher->job);
    look_at_root(watcher);
    open_watch(watcher);
    for (int64_t opened = clock_ms(), looked = opened; !watcher->stop;) {
        read_events(watcher);
        int64_t now = clock_ms();
        if (now - looked < CHECK_ROOT_MS / 2)
            continue;
        looked = now;
        /* A folder that was removed and made again may have the same inode. */
        if (look_at_root(watcher) || (watcher->watch && watch_has_ended(watcher->watch)) ||
            (*watcher->state.problem && now - opened > TRY_AGAIN_MS)) {
            open_watch(watcher);
            opened = now;
        }
    }
    close_watch(watcher);
    for (size_t i = 0; i < COUNT_OF(watcher->own); i++)
        free(watcher->own[i]);
    change_filter_free(watcher->filter);
    release(watcher);
}

struct watcher *watcher_start(struct context *ctx, struct config *config,
                              const struct jobconfig *job, loop_fn *notify, void *context,
                              struct error *error)
{
    struct watcher *watcher = memory_zeroed(sizeof *watcher);
    *watcher = (struct watcher){.holders = 2,
                                .ctx = ctx,
                                .config = config_hold(config),
                                .job = job,
                                .wakeup = wakeup_open(),
                                .notify = notify,
                                .context = context};
    pthread_mutex_init(&watcher->lock, NULL);
    changes_init(&watcher->changes);
    if (watcher->wakeup < 0)
        error_system(error, "cannot watch %s", job->from.items[0]);
    else if (context_spawn(ctx, "watcher", run, watcher, error))
        return watcher;
    watcher->holders = 1;
    release(watcher);
    return NULL;
}

void watcher_stop(struct watcher *watcher)
{
    watcher->stop = true;
    wakeup_signal(watcher->wakeup);
    release(watcher);
}

struct watcher_state watcher_state(struct watcher *watcher)
{
    pthread_mutex_lock(&watcher->lock);
    struct watcher_state state = watcher->state;
    state.due = changes_due(&watcher->changes);
    pthread_mutex_unlock(&watcher->lock);
    return state;
}

struct strings watcher_take(struct watcher *watcher, struct arena *arena)
{
    pthread_mutex_lock(&watcher->lock);
    struct strings paths = changes_take(&watcher->changes, clock_ms(), arena);
    pthread_mutex_unlock(&watcher->lock);
    return paths;
}

void watcher_clear(struct watcher *watcher)
{
    pthread_mutex_lock(&watcher->lock);
    changes_clear(&watcher->changes);
    pthread_mutex_unlock(&watcher->lock);
}

void watcher_put_back(struct watcher *watcher, struct strings paths)
{
    pthread_mutex_lock(&watcher->lock);
    int64_t now = clock_ms();
    for (size_t i = 0; i < paths.count; i++)
        changes_add(&watcher->changes, paths.items[i], now);
    if (!paths.count)
        changes_add(&watcher->changes, "", now);
    pthread_mutex_unlock(&watcher->lock);
}
