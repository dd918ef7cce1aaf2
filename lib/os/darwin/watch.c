/* FSEvents watches a whole tree with one stream. CoreServices is loaded only when a folder is
 * watched, which spares every other program its start-up time. */
#include "lib/os/watch.h"

#include <dispatch/dispatch.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/base/buffer.h"
#include "lib/base/memory.h"
#include "lib/os/wakeup.h"

#define FRAMEWORK "/System/Library/Frameworks/CoreServices.framework/CoreServices"
#define SINCE_NOW UINT64_MAX
#define LATENCY_S 0.3
#define WATCH_ROOT 0x04
#define FILE_EVENTS 0x10
/* Dropped by the service or the kernel, ids wrapped, or the root moved. */
#define EVENTS_LOST 0x2e
#define IS_FOLDER 0x20000
/* Made, removed, renamed, mounted, unmounted, or to be scanned. */
#define MORE_THAN_ATTRIBUTES 0xbc1
#define UNREAD_MAX (8 << 20)

struct stream_context {
    long version;
    void *info;
    const void *retain, *release, *describe;
};

typedef void stream_callback(const void *stream, void *info, size_t count, void *paths,
                             const uint32_t *flags, const uint64_t *ids);

static struct {
    void *(*CFStringCreateWithFileSystemRepresentation)(const void *allocator, const char *path);
    void *(*CFArrayCreate)(const void *allocator, const void **values, long count,
                           const void *callbacks);
    const void *kCFTypeArrayCallBacks;
    void (*CFRelease)(const void *object);
    void *(*FSEventStreamCreate)(const void *allocator, stream_callback *callback,
                                 struct stream_context *context, const void *paths, uint64_t since,
                                 double latency, uint32_t flags);
    void (*FSEventStreamSetDispatchQueue)(void *stream, dispatch_queue_t queue);
    unsigned char (*FSEventStreamStart)(void *stream);
    void (*FSEventStreamStop)(void *stream);
    void (*FSEventStreamInvalidate)(void *stream);
    void (*FSEventStreamRelease)(void *stream);
    bool loaded;
} api;

struct watch {
    char root[MAXPATHLEN]; /* as the volume spells it, which is how events do */
    struct watch_client client;
    void *stream;
    bool started;
    dispatch_queue_t queue;
    int wakeup;
    pthread_mutex_t lock;
    struct buffer unread; /* paths, each with its NUL */
};

#define FIND(library, name) (api.name = dlsym(library, #name))

static void load(void)
{
    void *library = dlopen(FRAMEWORK, RTLD_NOW);
    api.loaded = library && FIND(library, CFStringCreateWithFileSystemRepresentation) &&
                 FIND(library, CFArrayCreate) && FIND(library, kCFTypeArrayCallBacks) &&
                 FIND(library, CFRelease) && FIND(library, FSEventStreamCreate) &&
                 FIND(library, FSEventStreamSetDispatchQueue) &&
                 FIND(library, FSEventStreamStart) && FIND(library, FSEventStreamStop) &&
                 FIND(library, FSEventStreamInvalidate) && FIND(library, FSEventStreamRelease);
}

/* A path that does not plainly lie beneath the root stands for all of it. */
static const char *relative(const struct watch *watch, const char *path)
{
    size_t length = strlen(watch->root);
    return strncmp(path, watch->root, length) == 0 && path[length] == '/' ? path + length + 1 : "";
}

static void on_events(const void *stream, void *info, size_t count, void *paths,
                      const uint32_t *flags, const uint64_t *ids)
{
    (void)stream;
    (void)ids;
    struct watch *watch = info;
    pthread_mutex_lock(&watch->lock);
    for (size_t i = 0; i < count; i++) {
        bool lost = (flags[i] & EVENTS_LOST) || watch->unread.size > UNREAD_MAX;
        const char *path = lost ? "" : relative(watch, ((const char **)paths)[i]);
        size_t length = strlen(path);
        if (lost)
            watch->unread.size = 0;
        buffer_add(&watch->unread, path, length - (length && path[length - 1] == '/'));
        bool itself = !lost && (flags[i] & IS_FOLDER) && !(flags[i] & MORE_THAN_ATTRIBUTES);
        const char *end = !itself ? "" : length ? "/." : ".";
        buffer_add(&watch->unread, end, strlen(end) + 1);
    }
    pthread_mutex_unlock(&watch->lock);
    wakeup_signal(watch->wakeup);
}

static bool find_root(struct watch *watch, const char *root)
{
    int fd = open(root, O_EVTONLY | O_NONBLOCK | O_CLOEXEC);
    bool found = fd >= 0 && fcntl(fd, F_GETPATH, watch->root) == 0;
    if (fd >= 0)
        close(fd);
    return found;
}

static bool start(struct watch *watch)
{
    const void *name = api.CFStringCreateWithFileSystemRepresentation(NULL, watch->root);
    if (!name)
        return false;
    const void *names = api.CFArrayCreate(NULL, &name, 1, api.kCFTypeArrayCallBacks);
    api.CFRelease(name);
    if (!names)
        return false;
    watch->stream =
        api.FSEventStreamCreate(NULL, on_events, &(struct stream_context){.info = watch}, names,
                                SINCE_NOW, LATENCY_S, WATCH_ROOT | FILE_EVENTS);
    api.CFRelease(names);
    if (!watch->stream)
        return false;
    api.FSEventStreamSetDispatchQueue(watch->stream, watch->queue);
    watch->started = api.FSEventStreamStart(watch->stream);
    return watch->started;
}

struct watch *watch_open(const char *root, const struct watch_client *client, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    struct watch *watch = memory_zeroed(sizeof *watch);
    watch->client = *client;
    watch->queue = dispatch_queue_create("org.fourwire.watch", DISPATCH_QUEUE_SERIAL);
    pthread_mutex_init(&watch->lock, NULL);
    watch->wakeup = wakeup_open();
    if (watch->wakeup < 0 || !find_root(watch, root))
        error_system(error, "cannot watch %s", root);
    else if (!api.loaded || !start(watch))
        error_set(error, FAULT_FAILED, "FSEvents refuses to watch %s", root);
    else
        return watch;
    watch_close(watch);
    return NULL;
}

static void do_nothing(void *unused)
{
    (void)unused;
}

void watch_close(struct watch *watch)
{
    if (watch->started)
        api.FSEventStreamStop(watch->stream);
    if (watch->stream) {
        api.FSEventStreamInvalidate(watch->stream);
        api.FSEventStreamRelease(watch->stream);
    }
    /* Waits for a callback that is under way. */
    dispatch_sync_f(watch->queue, NULL, do_nothing);
    dispatch_release(watch->queue);
    wakeup_close(watch->wakeup);
    pthread_mutex_destroy(&watch->lock);
    buffer_free(&watch->unread);
    free(watch);
}

int watch_fd(const struct watch *watch)
{
    return watch->wakeup;
}

void watch_read(struct watch *watch)
{
    wakeup_clear(watch->wakeup);
    pthread_mutex_lock(&watch->lock);
    struct buffer paths = watch->unread;
    watch->unread = (struct buffer){0};
    pthread_mutex_unlock(&watch->lock);
    for (size_t at = 0; at < paths.size; at += strlen((const char *)paths.data + at) + 1)
        watch->client.changed(watch->client.context, (const char *)paths.data + at);
    buffer_free(&paths);
}

/* A stream follows a path, whatever is there. */
bool watch_has_ended(const struct watch *watch)
{
    (void)watch;
    return false;
}

bool watch_is_complete(const struct watch *watch, struct error *error)
{
    (void)watch;
    (void)error;
    return true;
}
