#include <openssl/pem.h>

#include "cli/command.h"
#include "lib/base/text.h"
#include "lib/node/identity.h"

static void print_json(struct invocation *self, const char *pem,
                       const uint8_t key[OVERLAY_KEY_SIZE])
{
    char hex[2 * OVERLAY_KEY_SIZE + 1];
    text_hex(hex, key, OVERLAY_KEY_SIZE);
    struct subnet prefix = overlay_prefix(key);
    struct address host = overlay_address(&prefix.address, OVERLAY_HOST);
    command_print_json(self, json_pack("{ssssssss}", "pem", pem, "mesh_key", hex, "address",
                                       address_format(&host).text, "prefix",
                                       address_format_subnet(&prefix).text));
}

static const char *encode_public(const EVP_PKEY *key, struct arena *arena)
{
    BIO *bio = BIO_new(BIO_s_mem());
    char *text = NULL;
    long size = bio && PEM_write_bio_PUBKEY(bio, key) ? BIO_get_mem_data(bio, &text) : 0;
    const char *pem = size > 0 ? arena_copy(arena, text, (size_t)size) : NULL;
    BIO_free(bio);
    return pem;
}

static bool run(struct invocation *self)
{
    uint8_t raw[OVERLAY_KEY_SIZE];
    EVP_PKEY *key = identity_load_mesh_key(&self->home, raw, &self->error);
    if (!key)
        return false;
    const char *pem = encode_public(key, &self->arena);
    EVP_PKEY_free(key);
    if (!pem)
        return error_set(&self->error, FAULT_FAILED, "OpenSSL cannot encode the key");
    if (self->json)
        print_json(self, pem, raw);
    else
        fputs(pem, stdout);
    return true;
}

const struct command command_mesh_key = {
    .name = "mesh key",
    .summary = "Print this node's public mesh key, for a foreign router",
    .details = "The key is Ed25519, in PEM. Paired nodes learn it by themselves. With --json the "
               "overlay address and prefix that follow from it are given too. No service need run.",
    .examples = "fourwire mesh key > desk.pem",
    .run = run,
};
