#include "services/gateway/ticket_keys.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/node/peers.h"
#include "lib/os/machine.h"
#include "lib/os/random.h"
#include "proto/packed.h"

#define KEYS_VERSION 1
#define KEYS_FILE_MAX 65536

struct entry {
    struct paired_peer peer;
    uint8_t key[TICKET_MAC_SIZE];
};

struct table {
    struct entry *entries;
    size_t count;
};

struct ticket_keys {
    const struct home *home;
    char boot[MACHINE_BOOT_ID_LENGTH + 1];
    pthread_mutex_t lock;
    struct table table;
};

static struct table table_new(size_t room)
{
    return (struct table){memory_zeroed((room + 1) * sizeof(struct entry)), 0};
}

static void table_free(struct table *table)
{
    OPENSSL_cleanse(table->entries, table->count * sizeof *table->entries);
    free(table->entries);
}

static const struct entry *table_find(const struct table *table, const char *tls_sha256)
{
    for (size_t i = 0; i < table->count; i++) {
        if (strcmp(table->entries[i].peer.tls_sha256, tls_sha256) == 0)
            return &table->entries[i];
    }
    return NULL;
}

static void wipe_keys(const struct msg_ticket_keys *keys)
{
    for (size_t i = 0; i < keys->keys.count; i++)
        OPENSSL_cleanse((char *)keys->keys.items[i].key, strlen(keys->keys.items[i].key));
}

/* Whatever is wrong with the file costs only the tickets that are out. */
static struct table read_keys(const struct ticket_keys *self)
{
    struct buffer bytes = {0};
    struct arena arena = {0};
    struct msg_ticket_keys file;
    struct error error;
    if (!file_read(home_file(self->home->run, TICKET_KEYS_FILE).path, KEYS_FILE_MAX, &bytes,
                   &error) ||
        !packed_decode(schema_ticket_keys(), (struct blob){bytes.data, bytes.size}, &file, &arena,
                       &error) ||
        file.version != KEYS_VERSION || strcmp(file.boot, self->boot) != 0)
        file = (struct msg_ticket_keys){0};
    struct table table = table_new(file.keys.count);
    for (size_t i = 0; i < file.keys.count; i++) {
        struct entry *entry = &table.entries[table.count];
        text_copy(entry->peer.tls_sha256, sizeof entry->peer.tls_sha256,
                  file.keys.items[i].tls_sha256);
        table.count += text_unhex(entry->key, sizeof entry->key, file.keys.items[i].key);
    }
    wipe_keys(&file);
    arena_free(&arena);
    buffer_wipe(&bytes);
    return table;
}

static void write_keys(const struct ticket_keys *self, struct arena *arena)
{
    const struct table *table = &self->table;
    struct msg_ticket_key *keys = arena_alloc(arena, (table->count + 1) * sizeof *keys);
    for (size_t i = 0; i < table->count; i++) {
        char *hex = arena_alloc(arena, 2 * TICKET_MAC_SIZE + 1);
        text_hex(hex, table->entries[i].key, TICKET_MAC_SIZE);
        keys[i] = (struct msg_ticket_key){table->entries[i].peer.tls_sha256, hex};
    }
    struct msg_ticket_keys file = {KEYS_VERSION, self->boot, {keys, table->count}};
    struct buffer bytes = {0};
    struct error error;
    struct home_path path = home_file(self->home->run, TICKET_KEYS_FILE);
    packed_encode(schema_ticket_keys(), &file, &bytes);
    if (!file_replace(path.path, bytes.data, bytes.size, 0600, &error)) {
        log_warn("tickets will not outlive this run of the gateway: %s", error.text);
        file_remove(path.path, &error);
    }
    wipe_keys(&file);
    buffer_wipe(&bytes);
}

/* True if the set of keys changed. */
static bool follow(struct ticket_keys *self, const struct peers *peers)
{
    struct table table = table_new(peers->count);
    bool changed = peers->count != self->table.count;
    for (; table.count < peers->count; table.count++) {
        const struct msg_peer *peer = &peers->items[table.count];
        const struct entry *old = table_find(&self->table, peer->tls_sha256);
        struct entry *entry = &table.entries[table.count];
        text_copy(entry->peer.name, sizeof entry->peer.name, peer->name);
        text_copy(entry->peer.tls_sha256, sizeof entry->peer.tls_sha256, peer->tls_sha256);
        if (old)
            memcpy(entry->key, old->key, sizeof entry->key);
        else
            random_bytes(entry->key, sizeof entry->key);
        changed |= !old;
    }
    table_free(&self->table);
    self->table = table;
    return changed;
}

bool ticket_keys_reload(struct ticket_keys *self, struct error *error)
{
    struct arena arena = {0};
    struct peers peers;
    pthread_mutex_lock(&self->lock);
    bool ok = peers_load(self->home, &peers, &arena, error);
    if (ok && follow(self, &peers))
        write_keys(self, &arena);
    pthread_mutex_unlock(&self->lock);
    arena_free(&arena);
    return ok;
}

struct ticket_keys *ticket_keys_open(const struct home *home, struct error *error)
{
    struct ticket_keys *self = memory_zeroed(sizeof *self);
    self->home = home;
    pthread_mutex_init(&self->lock, NULL);
    bool ok = machine_boot_id(self->boot, error);
    self->table = read_keys(self);
    if (ok && ticket_keys_reload(self, error))
        return self;
    ticket_keys_close(self);
    return NULL;
}

void ticket_keys_close(struct ticket_keys *self)
{
    table_free(&self->table);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

bool ticket_keys_find(struct ticket_keys *self, const char *tls_sha256, struct paired_peer *out,
                      uint8_t ticket_key[TICKET_MAC_SIZE])
{
    pthread_mutex_lock(&self->lock);
    const struct entry *entry = table_find(&self->table, tls_sha256);
    if (entry && out)
        *out = entry->peer;
    if (entry && ticket_key)
        memcpy(ticket_key, entry->key, sizeof entry->key);
    pthread_mutex_unlock(&self->lock);
    return entry != NULL;
}
