#include "services/transfer/disk/claim.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "lib/memory.h"
#include "proto/digest.h"

#define BUCKETS 8192

struct claim {
    LIST_ENTRY(claim) link;
    struct digest key;
    struct claimant *claimant;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, claim) buckets[BUCKETS];

static struct digest key_of(dev_t device, ino_t folder, const char *temporary)
{
    struct digest key = {0};
    digest_add_chunk(&key, device, folder, digest_of(temporary, strlen(temporary)));
    return key;
}

static struct claim *find(struct digest key)
{
    struct claim *claim = LIST_FIRST(&buckets[key.low % BUCKETS]);
    while (claim && !digest_equal(claim->key, key))
        claim = LIST_NEXT(claim, link);
    return claim;
}

struct claim *claim_take(dev_t device, ino_t folder, const char *temporary,
                         struct claimant *claimant)
{
    struct digest key = key_of(device, folder, temporary);
    struct claim *claim = NULL;
    pthread_mutex_lock(&lock);
    const struct claim *holder = find(key);
    if (!holder) {
        claim = memory_zeroed(sizeof *claim);
        claim->key = key;
        claim->claimant = claimant;
        LIST_INSERT_HEAD(&buckets[key.low % BUCKETS], claim, link);
    } else if (holder->claimant && holder->claimant != claimant && holder->claimant->silent) {
        holder->claimant->evicted = true;
    }
    pthread_mutex_unlock(&lock);
    return claim;
}

void claim_release(struct claim *claim)
{
    pthread_mutex_lock(&lock);
    LIST_REMOVE(claim, link);
    pthread_mutex_unlock(&lock);
    free(claim);
}
