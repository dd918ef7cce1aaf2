#include "services/transfer/disk/path_lock.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/base/memory.h"
#include "proto/digest.h"

#define BUCKETS 8192

struct path_lock {
    LIST_ENTRY(path_lock) link;
    struct digest key;
    struct lock_owner *owner;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, path_lock) buckets[BUCKETS];

static struct digest key_of(dev_t device, ino_t folder, const char *temporary)
{
    struct digest key = {0};
    digest_add_chunk(&key, device, folder, digest_of(temporary, strlen(temporary)));
    return key;
}

static struct path_lock *find(struct digest key)
{
    struct path_lock *path_lock = LIST_FIRST(&buckets[key.low % BUCKETS]);
    while (path_lock && !digest_equal(path_lock->key, key))
        path_lock = LIST_NEXT(path_lock, link);
    return path_lock;
}

struct path_lock *path_lock_take(dev_t device, ino_t folder, const char *temporary,
                                 struct lock_owner *owner)
{
    struct digest key = key_of(device, folder, temporary);
    struct path_lock *path_lock = NULL;
    pthread_mutex_lock(&lock);
    const struct path_lock *holder = find(key);
    if (!holder) {
        path_lock = memory_zeroed(sizeof *path_lock);
        path_lock->key = key;
        path_lock->owner = owner;
        LIST_INSERT_HEAD(&buckets[key.low % BUCKETS], path_lock, link);
    } else if (owner && holder->owner && holder->owner != owner && holder->owner->silent) {
        holder->owner->evicted = true;
    }
    pthread_mutex_unlock(&lock);
    return path_lock;
}

bool path_lock_is_active(dev_t device, ino_t folder, const char *temporary)
{
    pthread_mutex_lock(&lock);
    const struct path_lock *holder = find(key_of(device, folder, temporary));
    bool active = holder && !(holder->owner && holder->owner->silent);
    pthread_mutex_unlock(&lock);
    return active;
}

void path_lock_release(struct path_lock *path_lock)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(path_lock, link);
    pthread_mutex_unlock(&lock);
    free(path_lock);
}
