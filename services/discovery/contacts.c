#include "services/discovery/contacts.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/node/peers.h"
#include "services/discovery/announce.h"
#include "services/discovery/cache.h"
#include "services/discovery/endpoints.h"
#include "services/discovery/view.h"

/* A `refresh` call that waits. */
struct refresh {
    LIST_ENTRY(refresh) link;
    struct contact *contact;
    struct call *call;
    int64_t asked; /* in ns */
    bool beacon_waited;
};

struct contact *contacts_by_key(const struct discovery *discovery, const char *tls_sha256)
{
    struct contact *contact = TAILQ_FIRST(&discovery->contacts);
    while (contact && strcmp(contact->peer.tls_sha256, tls_sha256) != 0)
        contact = TAILQ_NEXT(contact, link);
    return contact;
}

void contacts_set_peer(struct contact *contact, const struct msg_peer *peer)
{
    struct arena arena = {0};
    struct msg_peer copy;
    schema_copy(schema_peer(), &copy, peer, &arena);
    arena_free(&contact->arena);
    contact->arena = arena;
    contact->peer = copy;
}

static void on_refresh_timer(void *context);

/* With `error` NULL the answer is the view. */
static void end_refresh(struct refresh *refresh, const struct error *error)
{
    struct discovery *discovery = refresh->contact->discovery;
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
    if (refresh->beacon_waited || !refresh->contact->hellos) {
        end_refresh(refresh, NULL);
        return;
    }
    refresh->beacon_waited = true;
    loop_after(refresh->contact->discovery->daemon->loop,
               CONTACTS_REFRESH_MS - CONTACTS_BEACON_WAIT_MS, on_refresh_timer, refresh);
}

static void settle_refreshes(struct contact *contact)
{
    for (struct refresh *each = LIST_FIRST(&contact->refreshes), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (contact->believed >= each->asked || (each->beacon_waited && !contact->hellos))
            end_refresh(each, NULL);
    }
}

static void learn(struct contact *contact, const struct race_outcome *outcome)
{
    struct arena arena = {0};
    struct msg_peer merged =
        endpoints_merge(&contact->discovery->view, &contact->peer, outcome->reply, &arena);
    if (endpoints_stamp(&merged) != endpoints_stamp(&contact->peer)) {
        log_info("the addresses of %s have changed; it answered at %s on %s", merged.name,
                 address_format(&outcome->target->address).text, outcome->target->interface);
        contact->learned = true;
        cache_note_change(contact->discovery);
    }
    contact->believed = outcome->began;
    contacts_set_peer(contact, &merged);
    view_publish(contact->discovery);
    arena_free(&arena);
}

static void pay(void *context);

static void on_hello(void *context, const struct race_outcome *outcome)
{
    struct contact *contact = contacts_by_key(context, outcome->tls_sha256);
    if (!contact)
        return;
    /* The peer may have been removed and added again meanwhile. */
    contact->hellos -= contact->hellos > 0;
    contact->patient_hello &= !outcome->patient;
    const struct msg_hello *hello = outcome->reply;
    if (!outcome->target)
        log_debug("no hello from %s: %s", contact->peer.name, outcome->error.text);
    else if (hello->version == CONTROL_VERSION && outcome->began > contact->believed)
        learn(contact, outcome);
    pay(contact);
    settle_refreshes(contact);
}

static void say_hello(struct contact *contact, const char *job)
{
    contact->owed = contact->hellos == CONTACTS_HELLOS_MAX;
    if (contact->owed)
        return;
    bool started =
        race_start(contact->discovery, &(struct race_plan){.peer = &contact->peer,
                                                           .hints = contact->hints,
                                                           .hint_count = contact->hint_count,
                                                           .path = "/v1/hello",
                                                           .patient = !contact->patient_hello,
                                                           .job = job,
                                                           .reply_schema = schema_hello(),
                                                           .done = on_hello,
                                                           .context = contact->discovery});
    contact->hellos += started;
    contact->patient_hello |= started;
    contact->hint_count = 0;
}

/* Says the hello that is owed, as soon as the limits allow. */
static void pay(void *context)
{
    struct contact *contact = context;
    if (!contact->owed || contact->hellos == CONTACTS_HELLOS_MAX)
        return;
    int64_t wait = ratelimit_take(&contact->ratelimit, CONTACTS_RATE, clock_ms());
    if (wait)
        loop_after(contact->discovery->daemon->loop, wait, pay, contact);
    else
        say_hello(contact, "");
}

static void greet(struct contact *contact)
{
    contact->owed = true;
    pay(contact);
}

void contacts_greet_all(struct discovery *discovery)
{
    for (struct contact *each = TAILQ_FIRST(&discovery->contacts); each;
         each = TAILQ_NEXT(each, link))
        greet(each);
}

/* One sender has one place in the list, so that it cannot crowd the others out. */
void contacts_hint(struct contact *contact, const struct race_place *place)
{
    size_t at = 0;
    while (at < contact->hint_count && at + 1 < CONTACTS_HINTS_MAX &&
           !address_equal(&contact->hints[at].address, &place->address))
        at++;
    contact->hint_count += at == contact->hint_count;
    memmove(&contact->hints[1], &contact->hints[0], at * sizeof *place);
    contact->hints[0] = *place;
    /* A beacon comes on every link at once; one hello serves them all. */
    if (!contact->owed)
        loop_after(contact->discovery->daemon->loop, CONTACTS_GATHER_MS, pay, contact);
    contact->owed = true;
}

void contacts_refresh(struct discovery *discovery, struct call *call)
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
    struct contact *contact = contacts_by_key(discovery, peer->tls_sha256);
    struct refresh *refresh = memory_zeroed(sizeof *refresh);
    *refresh = (struct refresh){.contact = contact, .call = call, .asked = clock_ns()};
    LIST_INSERT_HEAD(&contact->refreshes, refresh, link);
    loop_after(discovery->daemon->loop, CONTACTS_BEACON_WAIT_MS, on_refresh_timer, refresh);
    announce_ask(discovery->announcer, peer->tls_sha256);
    say_hello(contact, call_job(call));
}

static void drop(struct contact *contact, const struct error *why)
{
    for (struct refresh *each = LIST_FIRST(&contact->refreshes), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        end_refresh(each, why);
    }
    loop_cancel(contact->discovery->daemon->loop, pay, contact);
    TAILQ_REMOVE(&contact->discovery->contacts, contact, link);
    arena_free(&contact->arena);
    free(contact);
}

static void take_card(struct discovery *discovery, const struct msg_peer *card)
{
    struct contact *contact = contacts_by_key(discovery, card->tls_sha256);
    if (!contact) {
        contact = memory_zeroed(sizeof *contact);
        contact->discovery = discovery;
        TAILQ_INSERT_TAIL(&discovery->contacts, contact, link);
    }
    struct msg_peer peer = contact->peer;
    peer.name = card->name;
    if (contact->card_stamp != endpoints_stamp(card)) {
        peer = *card;
        contact->card_stamp = endpoints_stamp(card);
        contact->learned = false;
        contact->believed = clock_ns();
        contact->owed = true;
        loop_after(discovery->daemon->loop, 0, pay, contact);
        announce_ask(discovery->announcer, card->tls_sha256);
    }
    contacts_set_peer(contact, &peer);
}

bool contacts_load(struct discovery *discovery, struct error *error)
{
    struct arena arena = {0};
    struct peers peers;
    bool ok = peers_load(&discovery->daemon->home, &peers, &arena, error);
    for (struct contact *each = TAILQ_FIRST(&discovery->contacts), *next; ok && each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (peers_by_key(&peers, each->peer.tls_sha256))
            continue;
        if (each->learned)
            cache_note_change(discovery);
        drop(each, &(struct error){.fault = FAULT_USAGE, .text = "the peer was removed"});
    }
    for (size_t i = 0; ok && i < peers.count; i++)
        take_card(discovery, &peers.items[i]);
    arena_free(&arena);
    return ok;
}

void contacts_free(struct discovery *discovery)
{
    for (struct contact *each = TAILQ_FIRST(&discovery->contacts), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        drop(each, &(struct error){.fault = FAULT_DOWN, .text = "discovery is stopping"});
    }
}
