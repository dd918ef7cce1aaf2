#include "services/mesh/dataplane/inbox.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "lib/base/memory.h"
#include "lib/os/pages.h"
#include "lib/os/process.h"

#define SENDERS (FORWARD_SERVICE + 1)
#define KEPT_BYTES ((size_t)16 * 1024) /* of a tray, resident between bursts */

enum letter_kind {
    LETTER_IKE,
    LETTER_PACKET,
    LETTER_ROAMED,
};

struct letter {
    enum letter_kind kind;
    unsigned from;
    struct tunnel_path path;
    int64_t arrived_ns;
    size_t size; /* of the bytes that follow */
};

struct tray {
    uint8_t *bytes;
    size_t used;
    uint32_t used_by[SENDERS];
};

struct trays {
    struct tray members, strangers;
};

/* The threads fill one pair of trays while the loop reads the other. */
struct inbox {
    struct loop *loop;
    struct dataplane_hooks hooks;
    int wakeup;
    uint64_t seed;
    pthread_mutex_t lock;
    struct trays pairs[2], *filling;
    bool rung, broken;
};

static size_t footprint(const struct letter *letter)
{
    return (sizeof *letter + letter->size + alignof(struct letter) - 1) & -alignof(struct letter);
}

static void read_tray(const struct dataplane_hooks *hooks, struct tray *tray)
{
    for (size_t at = 0; at < tray->used;) {
        const struct letter *letter = (const void *)(tray->bytes + at);
        const uint8_t *bytes = (const uint8_t *)(letter + 1);
        if (letter->kind == LETTER_IKE)
            hooks->ike(hooks->context, &letter->path, bytes, letter->size);
        else if (letter->kind == LETTER_PACKET)
            hooks->packet(hooks->context, letter->from, bytes, letter->size, letter->arrived_ns);
        else
            hooks->roamed(hooks->context, letter->from, &letter->path);
        at += footprint(letter);
    }
    if (tray->used > KEPT_BYTES)
        pages_release(tray->bytes, tray->used);
    if (tray->used)
        *tray = (struct tray){.bytes = tray->bytes};
}

static void on_wakeup(void *context)
{
    struct inbox *inbox = context;
    wakeup_clear(inbox->wakeup);
    pthread_mutex_lock(&inbox->lock);
    struct trays *full = inbox->filling;
    inbox->filling = &inbox->pairs[full == &inbox->pairs[0]];
    bool broken = inbox->broken;
    inbox->rung = inbox->broken = false;
    pthread_mutex_unlock(&inbox->lock);
    read_tray(&inbox->hooks, &full->members);
    read_tray(&inbox->hooks, &full->strangers);
    if (broken)
        inbox->hooks.broken(inbox->hooks.context);
}

struct inbox *inbox_open(struct loop *loop, const struct dataplane_hooks *hooks,
                         struct error *error)
{
    int wakeup = wakeup_open();
    if (wakeup < 0) {
        (void)error_system(error, "cannot make a bell");
        return NULL;
    }
    struct inbox *inbox = memory_zeroed(sizeof *inbox);
    *inbox =
        (struct inbox){.loop = loop, .hooks = *hooks, .wakeup = wakeup, .filling = inbox->pairs};
    process_random(&inbox->seed, sizeof inbox->seed);
    pthread_mutex_init(&inbox->lock, NULL);
    for (size_t i = 0; i < COUNT_OF(inbox->pairs); i++) {
        inbox->pairs[i].members.bytes = pages_map(INBOX_ROOM);
        inbox->pairs[i].strangers.bytes = pages_map(INBOX_ROOM);
    }
    loop_watch(loop, wakeup, on_wakeup, inbox);
    return inbox;
}

void inbox_close(struct inbox *inbox)
{
    if (!inbox)
        return;
    loop_unwatch(inbox->loop, inbox->wakeup);
    for (size_t i = 0; i < COUNT_OF(inbox->pairs); i++) {
        pages_unmap(inbox->pairs[i].members.bytes, INBOX_ROOM);
        pages_unmap(inbox->pairs[i].strangers.bytes, INBOX_ROOM);
    }
    pthread_mutex_destroy(&inbox->lock);
    close(inbox->wakeup);
    free(inbox);
}

static bool post(struct inbox *inbox, const struct letter *letter, const uint8_t *bytes)
{
    bool stranger = letter->kind == LETTER_IKE;
    size_t size = footprint(letter), share = stranger ? INBOX_ADDRESS_SHARE : INBOX_PORT_SHARE;
    pthread_mutex_lock(&inbox->lock);
    struct tray *tray = stranger ? &inbox->filling->strangers : &inbox->filling->members;
    bool fits = tray->used + size <= INBOX_ROOM && tray->used_by[letter->from] < share;
    if (fits) {
        memcpy(tray->bytes + tray->used, letter, sizeof *letter);
        if (letter->size)
            memcpy(tray->bytes + tray->used + sizeof *letter, bytes, letter->size);
        tray->used += size;
        tray->used_by[letter->from] += size;
    }
    bool rung = inbox->rung;
    inbox->rung = true;
    pthread_mutex_unlock(&inbox->lock);
    if (!rung)
        wakeup_signal(inbox->wakeup);
    return fits;
}

bool inbox_ike(struct inbox *inbox, const struct tunnel_path *path, const uint8_t *bytes,
               size_t size)
{
    unsigned from = XXH64(path->remote.bytes, sizeof path->remote.bytes, inbox->seed) % SENDERS;
    return post(inbox, &(struct letter){LETTER_IKE, from, *path, .size = size}, bytes);
}

bool inbox_packet(struct inbox *inbox, unsigned from, const uint8_t *packet, size_t size,
                  int64_t arrived_ns)
{
    return post(inbox, &(struct letter){LETTER_PACKET, from, .arrived_ns = arrived_ns, size},
                packet);
}

bool inbox_roamed(struct inbox *inbox, unsigned tunnel, const struct tunnel_path *path)
{
    return post(inbox, &(struct letter){LETTER_ROAMED, tunnel, .path = *path}, NULL);
}

void inbox_broken(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->lock);
    inbox->broken = true;
    pthread_mutex_unlock(&inbox->lock);
    wakeup_signal(inbox->wakeup);
}
