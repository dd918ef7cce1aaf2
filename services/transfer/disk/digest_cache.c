#include "services/transfer/disk/digest_cache.h"

#include <pthread.h>

#define SLOTS 65536

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    struct digest key, value;
} slots[SLOTS];

bool digest_cache_get(struct digest key, struct digest *value)
{
    pthread_mutex_lock(&lock);
    bool found = key.high && digest_equal(slots[key.low % SLOTS].key, key);
    if (found)
        *value = slots[key.low % SLOTS].value;
    pthread_mutex_unlock(&lock);
    return found;
}

void digest_cache_put(struct digest key, struct digest value)
{
    pthread_mutex_lock(&lock);
    slots[key.low % SLOTS].key = key;
    slots[key.low % SLOTS].value = value;
    pthread_mutex_unlock(&lock);
}
