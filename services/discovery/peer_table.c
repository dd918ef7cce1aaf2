#include "services/discovery/peer_table.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/node/peers.h"
#include "proto/codec.h"
#include "proto/digest.h"
#include "services/discovery/announce.h"
#include "services/discovery/endpoints.h"
#include "services/discovery/introduced.h"
#include "services/discovery/peer_cache.h"
#include "services/discovery/peer_entry.h"

#define PEER_TABLE_GATHER_MS 2         /* from a beacon to the hello that it causes */
#define PEER_TABLE_HELLOS_MAX 4        /* to one peer at once */
#define PEER_TABLE_REFRESH_MS 1100     /* the longest that `refresh` takes */
#define PEER_TABLE_BEACON_WAIT_MS 150  /* the shortest that it takes to give up */
#define PEER_TABLE_INTRODUCER_MS 60000 /* between hellos to one, which may be unable to call us */
#define PEER_TABLE_RESOLVE_MS 5000     /* at least, between look-ups of one name */

/* A `refresh` call that waits. */
struct refresh {
    LIST_ENTRY(refresh) link;
    struct peer_entry *entry;
    struct call *call;
    int64_t asked; /* in ns */
    bool beacon_waited;
};

/* An `introductions` call that waits. */
struct waiter {
    LIST_ENTRY(waiter) link;
    struct discovery *discovery;
    struct call *call;
    int64_t asked; /* in ns */
};

void peer_table_publish(struct discovery *self)
{
    struct msg_view *view = &self->view;
    view->peers.count = 0;
    for (const struct peer_entry *each = TAILQ_FIRST(&self->peer_table); each;
         each = TAILQ_NEXT(each, link))
        view->peers.items[view->peers.count++] = each->shown;
    struct msg_view content = *view;
    struct buffer encoded = {0};
    content.serial = 0;
    codec_encode(schema_view(), &content, &encoded);
    if (encoded.size != self->published.size ||
        memcmp(encoded.data, self->published.data, encoded.size) != 0) {
        view->serial = (uint64_t)clock_ns();
        events_publish(self->daemon->events, &event_discovery_view, view);
    }
    buffer_free(&self->published);
    self->published = encoded;
}

static void on_refresh_timer(void *context);

/* With `error` NULL the answer is the view. */
static void end_refresh(struct refresh *refresh, const struct error *error)
{
    struct discovery *discovery = refresh->entry->discovery;
    if (error)
        call_fail(refresh->call, error);
    else
        call_reply(refresh->call, &discovery->view);
    loop_cancel(discovery->daemon->loop, on_refresh_timer, refresh);
    LIST_REMOVE(refresh, link);
    free(refresh);
}

static void on_refresh_timer(void *context)
{
    struct refresh *refresh = context;
    if (refresh->beacon_waited || !refresh->entry->hellos) {
        end_refresh(refresh, NULL);
        return;
    }
    refresh->beacon_waited = true;
    loop_after(refresh->entry->discovery->daemon->loop,
               PEER_TABLE_REFRESH_MS - PEER_TABLE_BEACON_WAIT_MS, on_refresh_timer, refresh);
}

static void end_waiter(void *context)
{
    struct waiter *waiter = context;
    call_reply(waiter->call, NULL);
    loop_cancel(waiter->discovery->daemon->loop, end_waiter, waiter);
    LIST_REMOVE(waiter, link);
    free(waiter);
}

static bool awaits_introducer(const struct discovery *discovery, int64_t asked)
{
    for (const struct peer_entry *each = TAILQ_FIRST(&discovery->peer_table); each;
         each = TAILQ_NEXT(each, link)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): TAILQ_REMOVE does update the head */
        if (each->peer.introducer &&
            (each->storing || (each->learned_at < asked && (each->hellos || each->hello_due))))
            return true;
    }
    return false;
}

static void settle_waiters(struct discovery *discovery)
{
    for (struct waiter *each = LIST_FIRST(&discovery->waiters), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!awaits_introducer(discovery, each->asked))
            end_waiter(each);
    }
}

static void settle_refreshes(struct peer_entry *entry)
{
    for (struct refresh *each = LIST_FIRST(&entry->refreshes), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (entry->learned_at >= each->asked || (each->beacon_waited && !entry->hellos))
            end_refresh(each, NULL);
    }
    settle_waiters(entry->discovery);
}

static void on_introduced(struct discovery *discovery, const char *introducer, bool changed)
{
    struct peer_entry *entry = peer_entry_find(discovery, introducer);
    struct error error;
    if (entry)
        entry->storing -= entry->storing > 0;
    if (changed && !peer_table_load(discovery, &error))
        log_warn("%s", error.text);
    peer_table_publish(discovery);
    settle_waiters(discovery);
}

static void learn(struct peer_entry *entry, const struct parallel_get_result *outcome)
{
    struct arena arena = {0};
    struct msg_peer merged =
        endpoints_merge(&entry->discovery->view, &entry->peer, outcome->reply, &arena);
    if (endpoints_stamp(&merged) != endpoints_stamp(&entry->peer)) {
        log_info("the addresses of %s have changed; it answered at %s on %s", merged.name,
                 address_format(&outcome->target->address).text, outcome->target->interface);
        entry->learned = true;
        peer_cache_note_change(entry->discovery);
    }
    entry->learned_at = outcome->began;
    peer_entry_set(entry, &entry->peer, merged);
    peer_table_publish(entry->discovery);
    const struct msg_hello *hello = outcome->reply;
    if (entry->peer.introducer && hello->introduces) {
        entry->storing++;
        introduced_store(entry->discovery, entry->peer.tls_sha256, hello->cards, on_introduced);
    }
    arena_free(&arena);
}

static void start_due_hello(void *context);

static void on_hello(void *context, const struct parallel_get_result *outcome)
{
    struct peer_entry *entry = peer_entry_find(context, outcome->tls_sha256);
    if (!entry)
        return;
    /* The peer may have been removed and added again meanwhile. */
    entry->hellos -= entry->hellos > 0;
    entry->patient_hello &= !outcome->patient;
    const struct msg_hello *hello = outcome->reply;
    if (!outcome->target)
        log_debug("no hello from %s: %s", entry->peer.name, outcome->error.text);
    else if (hello->version == CONTROL_VERSION && outcome->began > entry->learned_at)
        learn(entry, outcome);
    start_due_hello(entry);
    settle_refreshes(entry);
}

static void want_hello(void *context)
{
    struct peer_entry *entry = context;
    entry->hello_due = true;
    loop_after(entry->discovery->daemon->loop, 0, start_due_hello, entry);
}

/* When a look-up fails, the addresses before it stay. */
static void on_resolved(void *context, const char *at, const char *key,
                        const struct resolved *found)
{
    struct peer_entry *entry = peer_entry_find(context, key);
    if (!entry || strcmp(entry->peer.at, at) != 0)
        return;
    entry->resolve_after = clock_ms() + PEER_TABLE_RESOLVE_MS;
    if (!found->count) {
        static struct log_limit failures;
        if (log_allow(&failures))
            log_warn("%s: %s", entry->peer.name, found->error.text);
    } else if (memcmp(entry->at.addresses, found->addresses, sizeof found->addresses) != 0) {
        entry->at = *found;
        peer_entry_set(entry, &entry->peer, entry->peer);
        peer_table_publish(entry->discovery);
        want_hello(entry);
    }
}

static const char *hello_path(const struct peer_entry *entry)
{
    if (entry->peer.introducer)
        return entry->news_due ? "/v1/hello?introduce&news" : "/v1/hello?introduce";
    return entry->news_due ? "/v1/hello?news" : "/v1/hello";
}

static void start_hello(struct peer_entry *entry, const char *job)
{
    if (*entry->peer.at && clock_ms() >= entry->resolve_after) {
        entry->resolve_after = INT64_MAX;
        resolve_start(entry->discovery, entry->peer.at, entry->peer.tls_sha256, on_resolved,
                      entry->discovery);
    }
    if (entry->peer.introducer)
        loop_after(entry->discovery->daemon->loop, PEER_TABLE_INTRODUCER_MS, want_hello, entry);
    entry->hello_due = entry->hellos == PEER_TABLE_HELLOS_MAX;
    if (entry->hello_due)
        return;
    bool started = parallel_get_start(
        entry->discovery, &(struct parallel_get_request){.peer = &entry->shown,
                                                         .hints = entry->hints,
                                                         .hint_count = entry->hint_count,
                                                         .path = hello_path(entry),
                                                         .patient = !entry->patient_hello,
                                                         .job = job,
                                                         .reply_schema = schema_hello(),
                                                         .done = on_hello,
                                                         .context = entry->discovery});
    entry->hellos += started;
    entry->patient_hello |= started;
    entry->hint_count = 0;
    entry->news_due = false;
}

/* Starts the hello that is due, as soon as the limits allow. */
static void start_due_hello(void *context)
{
    struct peer_entry *entry = context;
    if (!entry->hello_due || entry->hellos == PEER_TABLE_HELLOS_MAX)
        return;
    int64_t wait = ratelimit_take(&entry->ratelimit, ANNOUNCE_RATE, clock_ms());
    if (wait)
        loop_after(entry->discovery->daemon->loop, wait, start_due_hello, entry);
    else
        start_hello(entry, "");
}

void peer_table_hello_all(struct discovery *discovery)
{
    for (struct peer_entry *each = TAILQ_FIRST(&discovery->peer_table); each;
         each = TAILQ_NEXT(each, link)) {
        each->hello_due = true;
        start_due_hello(each);
    }
}

/* Each sender has one place in the list, so that it cannot push the others out. */
static void add_hint(struct peer_entry *entry, const struct peer_address *place)
{
    size_t at = 0;
    while (at < entry->hint_count && at + 1 < PEER_ENTRY_HINTS_MAX &&
           !address_equal(&entry->hints[at].address, &place->address))
        at++;
    entry->hint_count += at == entry->hint_count;
    memmove(&entry->hints[1], &entry->hints[0], at * sizeof *place);
    entry->hints[0] = *place;
    /* A beacon comes on every link at once; one hello serves them all. */
    if (!entry->hello_due)
        loop_after(entry->discovery->daemon->loop, PEER_TABLE_GATHER_MS, start_due_hello, entry);
    entry->hello_due = true;
}

bool peer_table_hear_beacon(struct discovery *discovery, const struct msg_beacon *beacon,
                            const struct peer_address *from)
{
    struct peer_entry *entry = peer_entry_find(discovery, beacon->tls_sha256);
    if (entry && beacon->stamp != endpoints_stamp(&entry->peer))
        add_hint(entry, from);
    return entry != NULL;
}

void peer_table_refresh(struct discovery *discovery, struct call *call)
{
    const struct msg_peer_name *request = call_request(call);
    struct peers peers = {discovery->view.peers.items, discovery->view.peers.count};
    const struct msg_peer *peer = peers_by_name(&peers, request->peer);
    if (!peer) {
        struct error error;
        peers_unknown(&peers, request->peer, &error);
        call_fail(call, &error);
        return;
    }
    struct peer_entry *entry = peer_entry_find(discovery, peer->tls_sha256);
    struct refresh *refresh = memory_zeroed(sizeof *refresh);
    *refresh = (struct refresh){.entry = entry, .call = call, .asked = clock_ns()};
    LIST_INSERT_HEAD(&entry->refreshes, refresh, link);
    loop_after(discovery->daemon->loop, PEER_TABLE_BEACON_WAIT_MS, on_refresh_timer, refresh);
    announce_ask(discovery->announcer, peer->tls_sha256);
    start_hello(entry, call_job(call));
}

void peer_table_ask_introducers(struct discovery *discovery, struct call *call)
{
    struct waiter *waiter = memory_zeroed(sizeof *waiter);
    *waiter = (struct waiter){.discovery = discovery, .call = call, .asked = clock_ns()};
    LIST_INSERT_HEAD(&discovery->waiters, waiter, link);
    loop_after(discovery->daemon->loop, PEER_TABLE_REFRESH_MS, end_waiter, waiter);
    for (struct peer_entry *each = TAILQ_FIRST(&discovery->peer_table); each;
         each = TAILQ_NEXT(each, link)) {
        each->hello_due = each->hello_due || each->peer.introducer;
        start_due_hello(each);
    }
    settle_waiters(discovery);
}

static void drop(struct peer_entry *entry, const struct error *why)
{
    for (struct refresh *each = LIST_FIRST(&entry->refreshes), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        end_refresh(each, why);
    }
    loop_cancel(entry->discovery->daemon->loop, start_due_hello, entry);
    loop_cancel(entry->discovery->daemon->loop, want_hello, entry);
    TAILQ_REMOVE(&entry->discovery->peer_table, entry, link);
    arena_free(&entry->arena);
    free(entry);
}

static void take_card(struct discovery *discovery, const struct msg_peer *card)
{
    struct peer_entry *entry = peer_entry_find(discovery, card->tls_sha256);
    if (!entry) {
        entry = memory_zeroed(sizeof *entry);
        entry->discovery = discovery;
        TAILQ_INSERT_TAIL(&discovery->peer_table, entry, link);
    }
    struct msg_peer peer = entry->peer;
    bool moved = !peer.at || strcmp(peer.at, card->at) != 0;
    if (moved) {
        entry->at = (struct resolved){0};
        entry->resolve_after = 0;
    }
    if (moved || peer.introducer != card->introducer)
        want_hello(entry);
    if (entry->card_stamp != endpoints_stamp(card)) {
        peer = *card;
        entry->card_stamp = endpoints_stamp(card);
        entry->learned = false;
        entry->learned_at = clock_ns();
        want_hello(entry);
        announce_ask(discovery->announcer, card->tls_sha256);
    }
    peer_entry_set(entry, card, peer);
}

/* Tells those that trust this node as an introducer when one of them has come or gone. */
static void spread_news(struct discovery *discovery, const struct peers *peers)
{
    uint64_t stamp = 0;
    for (size_t i = 0; i < peers->count; i++) {
        const char *key = peers->items[i].tls_sha256;
        stamp += peers->items[i].trusts_us ? digest_of(key, strlen(key)).low : 0;
    }
    for (struct peer_entry *each = TAILQ_FIRST(&discovery->peer_table);
         each && stamp != discovery->introduced_stamp; each = TAILQ_NEXT(each, link)) {
        each->news_due = each->peer.trusts_us;
        if (each->news_due)
            want_hello(each);
    }
    discovery->introduced_stamp = stamp;
}

bool peer_table_load(struct discovery *discovery, struct error *error)
{
    struct arena arena = {0};
    struct peers peers;
    bool ok = peers_load(&discovery->daemon->home, &peers, &arena, error);
    for (struct peer_entry *each = TAILQ_FIRST(&discovery->peer_table), *next; ok && each;
         each = next) {
        next = TAILQ_NEXT(each, link);
        if (peers_by_key(&peers, each->peer.tls_sha256))
            continue;
        if (each->learned)
            peer_cache_note_change(discovery);
        drop(each, &(struct error){.fault = FAULT_USAGE, .text = "the peer was removed"});
    }
    for (size_t i = 0; ok && i < peers.count; i++)
        take_card(discovery, &peers.items[i]);
    if (ok)
        spread_news(discovery, &peers);
    arena_free(&arena);
    return ok;
}

void peer_table_free(struct discovery *discovery)
{
    for (struct peer_entry *each = TAILQ_FIRST(&discovery->peer_table), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        drop(each, &(struct error){.fault = FAULT_DOWN, .text = "discovery is stopping"});
    }
    settle_waiters(discovery);
}
