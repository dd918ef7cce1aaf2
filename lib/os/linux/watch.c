/* inotify watches one folder at a time, so each has a watch, and memory grows with folders alone. A
 * new folder is watched before it is read and reported, so nothing made in it meanwhile is lost. */
#include "lib/os/watch.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "lib/base/limits.h"
#include "lib/base/memory.h"

#define EVENTS                                                                        \
    (IN_CREATE | IN_DELETE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVED_FROM | \
     IN_MOVED_TO | IN_EXCL_UNLINK)

struct folder {
    int number; /* of its watch */
    char *path; /* NULL once it is no longer watched */
};

struct watch {
    int fd;
    char *root;
    struct watch_client client;
    struct folder *folders; /* by rising number */
    size_t count, capacity, unused;
    bool ended;
    int failure; /* the errno for which a folder has no watch, or 0 */
};

static size_t place_of(const struct watch *watch, int number)
{
    size_t low = 0, high = watch->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (watch->folders[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct folder *find(const struct watch *watch, int number)
{
    size_t place = place_of(watch, number);
    bool found = place < watch->count && watch->folders[place].number == number;
    return found ? &watch->folders[place] : NULL;
}

static void remember(struct watch *watch, int number, const char *path)
{
    struct folder *folder = find(watch, number);
    if (!folder) {
        if (watch->count == watch->capacity) {
            watch->capacity = watch->capacity * 2 + 16;
            watch->folders = memory_resize(watch->folders, watch->capacity, sizeof *folder);
        }
        size_t place = place_of(watch, number);
        folder = &watch->folders[place];
        memmove(folder + 1, folder, (watch->count++ - place) * sizeof *folder);
        *folder = (struct folder){number, NULL};
    }
    free(folder->path);
    folder->path = memory_text(path);
}

static void forget(struct watch *watch, struct folder *folder)
{
    free(folder->path);
    folder->path = NULL;
    watch->unused++;
}

static void compact(struct watch *watch)
{
    if (watch->unused <= watch->count / 2)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < watch->count; i++) {
        if (watch->folders[i].path)
            watch->folders[kept++] = watch->folders[i];
    }
    watch->count = kept;
    watch->unused = 0;
}

static char *join(const char *folder, const char *name)
{
    return memory_format("%s%s%s", folder, *folder && *name ? "/" : "", name);
}

struct stack {
    char **paths;
    size_t count, capacity;
};

static void push(struct stack *stack, char *path)
{
    if (stack->count == stack->capacity) {
        stack->capacity = stack->capacity * 2 + 16;
        stack->paths = memory_resize(stack->paths, stack->capacity, sizeof *stack->paths);
    }
    stack->paths[stack->count++] = path;
}

static void push_children(struct stack *stack, const char *full, const char *path)
{
    DIR *folder = opendir(full);
    if (!folder)
        return;
    for (struct dirent *entry; (entry = readdir(folder));) {
        bool dots = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
        if (!dots && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN))
            push(stack, join(path, entry->d_name));
    }
    closedir(folder);
}

/* A folder that has gone will be told of, and one that cannot be read cannot be copied either. */
static bool is_harmless(int number)
{
    return number == ENOENT || number == ENOTDIR || number == EACCES || number == ENAMETOOLONG;
}

static void add_tree(struct watch *watch, const char *top)
{
    struct stack stack = {0};
    push(&stack, memory_text(top));
    while (stack.count) {
        char *path = stack.paths[--stack.count], *full = join(watch->root, path);
        bool wanted = !*watch->client.stop && !watch->failure &&
                      (!*path || !watch->client.skips(watch->client.context, path));
        uint32_t mask = EVENTS | (*path ? IN_ONLYDIR | IN_DONT_FOLLOW : 0);
        int number = wanted ? inotify_add_watch(watch->fd, full, mask) : -1;
        if (number >= 0) {
            remember(watch, number, path);
            push_children(&stack, full, path);
        } else if (wanted && (!*path || !is_harmless(errno))) {
            watch->failure = errno;
        }
        free(full);
        free(path);
    }
    free(stack.paths);
}

static void remove_tree(struct watch *watch, const char *top)
{
    size_t length = strlen(top);
    for (size_t i = 0; i < watch->count; i++) {
        struct folder *folder = &watch->folders[i];
        if (folder->path && strncmp(folder->path, top, length) == 0 &&
            (!folder->path[length] || folder->path[length] == '/')) {
            inotify_rm_watch(watch->fd, folder->number);
            forget(watch, folder);
        }
    }
}

struct watch *watch_open(const char *root, const struct watch_client *client, struct error *error)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0) {
        error_system(error, "cannot watch %s%s", root,
                     errno == EMFILE ? " (see the sysctl fs.inotify.max_user_instances)" : "");
        return NULL;
    }
    struct watch *watch = memory_zeroed(sizeof *watch);
    *watch = (struct watch){.fd = fd, .root = memory_text(root), .client = *client};
    add_tree(watch, "");
    return watch;
}

void watch_close(struct watch *watch)
{
    close(watch->fd);
    for (size_t i = 0; i < watch->count; i++)
        free(watch->folders[i].path);
    free(watch->folders);
    free(watch->root);
    free(watch);
}

int watch_fd(const struct watch *watch)
{
    return watch->fd;
}

/* Whether a folder that could not be read, and so had no watch, now has one. */
static bool opened_up(struct watch *watch, const char *path)
{
    if (!*path || watch->failure || watch->client.skips(watch->client.context, path))
        return false;
    char *full = join(watch->root, path);
    int number = inotify_add_watch(watch->fd, full, EVENTS | IN_ONLYDIR | IN_DONT_FOLLOW);
    free(full);
    if (number >= 0 ? find(watch, number) != NULL : is_harmless(errno))
        return false;
    add_tree(watch, path);
    return true;
}

static void take_event(struct watch *watch, const struct inotify_event *event)
{
    if (event->mask & IN_Q_OVERFLOW) {
        add_tree(watch, "");
        watch->client.changed(watch->client.context, "");
        return;
    }
    struct folder *folder = find(watch, event->wd);
    if (!folder || !folder->path)
        return;
    if (event->mask & IN_IGNORED) {
        watch->ended = watch->ended || !*folder->path;
        forget(watch, folder);
        return;
    }
    char *path = join(folder->path, event->len ? event->name : "");
    bool is_folder = (event->mask & IN_ISDIR) && event->len;
    if (is_folder && (event->mask & IN_MOVED_FROM))
        remove_tree(watch, path);
    /* An unmounted volume uncovers another folder. */
    if ((is_folder && (event->mask & (IN_CREATE | IN_MOVED_TO))) || (event->mask & IN_UNMOUNT))
        add_tree(watch, path);
    if ((event->mask & IN_ISDIR) && (event->mask & IN_ATTRIB) && !opened_up(watch, path)) {
        char *itself = join(path, ".");
        free(path);
        path = itself;
    }
    watch->client.changed(watch->client.context, strlen(path) <= LIMIT_PATH ? path : "");
    free(path);
}

void watch_read(struct watch *watch)
{
    _Alignas(struct inotify_event) char bytes[32768];
    ssize_t size = read(watch->fd, bytes, sizeof bytes);
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(bytes + at);
        take_event(watch, event);
        at += (ssize_t)(sizeof *event + event->len);
    }
    compact(watch);
}

bool watch_has_ended(const struct watch *watch)
{
    return watch->ended;
}

bool watch_is_complete(const struct watch *watch, struct error *error)
{
    if (watch->failure == ENOSPC)
        return error_fail(error, CAUSE_LIMIT,
                          "%s has more folders than the system lets one user watch; raise the "
                          "sysctl fs.inotify.max_user_watches",
                          watch->root);
    errno = watch->failure;
    return !watch->failure || error_system(error, "cannot watch all of %s", watch->root);
}
