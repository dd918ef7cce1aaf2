#include "services/discovery/peer_cache.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/memory.h"
#include "proto/jsonform.h"
#include "services/discovery/peer_entry.h"

#define CACHE_VERSION 1
#define CACHE_BYTES_MAX (8 << 20)
#define CACHE_DELAY_MS 200 /* gathers a burst of changes into one write */

struct save {
    struct discovery *discovery;
    char *text;
};

void peer_cache_load(struct discovery *discovery)
{
    struct home_path file = home_file(discovery->daemon->home.state, CACHE_FILE);
    struct buffer text = {0};
    struct arena arena = {0};
    struct msg_learned learned;
    struct error error;
    bool ok = file_read(file.path, CACHE_BYTES_MAX, &text, &error) &&
              jsonform_parse(schema_learned(), text.data, text.size, &learned, &arena, &error) &&
              (learned.version == CACHE_VERSION ||
               error_set(&error, FAULT_FAILED, "it is from another release"));
    if (!ok && error.cause != CAUSE_NOT_FOUND)
        log_warn("not using %s: %s", file.path, error.text);
    for (size_t i = 0; ok && i < learned.peers.count; i++) {
        struct msg_learned_peer *saved = &learned.peers.items[i];
        struct peer_entry *entry = peer_entry_find(discovery, saved->peer.tls_sha256);
        if (!entry || entry->card_stamp != saved->card_stamp || !saved->peer.port)
            continue;
        peer_entry_set(entry, &entry->peer, saved->peer);
        entry->learned = true;
    }
    arena_free(&arena);
    buffer_free(&text);
}

static char *encode(const struct discovery *discovery)
{
    struct msg_learned_peer peers[LIMIT_PEERS];
    struct msg_learned learned = {.version = CACHE_VERSION, .peers.items = peers};
    for (const struct peer_entry *each = TAILQ_FIRST(&discovery->peer_table); each;
         each = TAILQ_NEXT(each, link)) {
        if (each->learned)
            peers[learned.peers.count++] = (struct msg_learned_peer){each->peer, each->card_stamp};
    }
    return jsonform_line(jsonform_encode(schema_learned(), &learned, false));
}

static void write_file(void *context)
{
    const struct save *save = context;
    struct error error;
    if (!file_replace(home_file(save->discovery->daemon->home.state, CACHE_FILE).path, save->text,
                      strlen(save->text), 0600, &error))
        log_warn("%s", error.text);
}

static void on_written(void *context)
{
    struct save *save = context;
    free(save->text);
    free(save);
}

void peer_cache_save(void *context)
{
    struct discovery *discovery = context;
    loop_cancel(discovery->daemon->loop, peer_cache_save, discovery);
    if (!discovery->unsaved)
        return;
    discovery->unsaved = false;
    struct save *save = memory_zeroed(sizeof *save);
    *save = (struct save){discovery, encode(discovery)};
    workqueue_run(discovery->writer, write_file, on_written, save);
}

void peer_cache_note_change(struct discovery *discovery)
{
    if (!discovery->unsaved)
        loop_after(discovery->daemon->loop, CACHE_DELAY_MS, peer_cache_save, discovery);
    discovery->unsaved = true;
}
