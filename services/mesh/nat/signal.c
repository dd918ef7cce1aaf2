#include "services/mesh/nat/signal.h"

#include <openssl/evp.h>
#include <stdlib.h>

#define VERSION 1
#define SIGNATURE_SIZE 64
/* IKE signs with the same key. What it signs has a version where this has its 18th letter. */
#define CONTEXT "fourwire-nat-traversal-signal"

static void add_endpoint(struct buffer *out, const struct nat_endpoint *endpoint)
{
    size_t size = endpoint->port ? address_size(&endpoint->address) : 0;
    buffer_add_number(out, size, 1);
    if (!size)
        return;
    buffer_add(out, endpoint->address.bytes, size);
    buffer_add_number(out, endpoint->port, 2);
}

static struct buffer signed_bytes(const uint8_t *bytes, size_t size)
{
    struct buffer text = {0};
    buffer_add(&text, CONTEXT, sizeof CONTEXT);
    buffer_add(&text, bytes, size);
    return text;
}

static void add_signature(struct buffer *out, EVP_PKEY *key)
{
    struct buffer text = signed_bytes(out->data, out->size);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t size = SIGNATURE_SIZE;
    if (!context || EVP_DigestSignInit(context, NULL, NULL, NULL, key) != 1 ||
        EVP_DigestSign(context, buffer_room(out, size), &size, text.data, text.size) != 1)
        abort();
    out->size += size;
    EVP_MD_CTX_free(context);
    buffer_free(&text);
}

void signal_write(const struct signal *signal, EVP_PKEY *key, struct buffer *out)
{
    buffer_add_number(out, VERSION, 1);
    buffer_add_number(out, signal->type, 1);
    buffer_add_number(out, signal->number, 8);
    buffer_add_number(out, signal->node, 8);
    add_endpoint(out, &signal->endpoint);
    if (!signal_is_signed(signal->type))
        return;
    buffer_add_number(out, signal->flags, 1);
    buffer_add_number(out, signal->kind, 1);
    buffer_add(out, signal->key, sizeof signal->key);
    buffer_add_number(out, signal->count, 1);
    for (size_t i = 0; i < signal->count; i++)
        add_endpoint(out, &signal->endpoints[i]);
    add_signature(out, key);
}

/* An IPv4 address in IPv6's form would slip past the limits that count by address. */
static struct nat_endpoint read_endpoint(struct cursor *cursor)
{
    static const struct subnet mapped = {{AF_INET6, {[10] = 0xff, 0xff}}, 96};
    size_t size = cursor_number(cursor, 1);
    if (size != 4 && size != 16) {
        cursor->failed |= size != 0;
        return (struct nat_endpoint){0};
    }
    struct nat_endpoint endpoint = {.address.family = size == 4 ? AF_INET : AF_INET6};
    cursor_copy(cursor, endpoint.address.bytes, size);
    endpoint.port = (uint16_t)cursor_number(cursor, 2);
    cursor->failed |= !endpoint.port || address_in_subnet(&endpoint.address, &mapped);
    return endpoint;
}

bool signal_read(struct cursor bytes, struct signal *out)
{
    uint64_t version = cursor_number(&bytes, 1), type = cursor_number(&bytes, 1);
    if (version != VERSION || type < SIGNAL_SEEN || type > SIGNAL_ANSWER)
        return false;
    *out = (struct signal){.type = (enum signal_type)type, .number = cursor_number(&bytes, 8)};
    out->node = cursor_number(&bytes, 8);
    out->endpoint = read_endpoint(&bytes);
    if (signal_is_signed(out->type)) {
        out->flags = (unsigned)cursor_number(&bytes, 1);
        uint64_t kind = cursor_number(&bytes, 1);
        out->kind = kind < NAT_KINDS ? (enum nat_kind)kind : NAT_UNKNOWN;
        cursor_copy(&bytes, out->key, sizeof out->key);
        out->count = cursor_number(&bytes, 1);
        if (out->count > NAT_ENDPOINTS_MAX)
            return false;
        for (size_t i = 0; i < out->count; i++)
            out->endpoints[i] = read_endpoint(&bytes);
        cursor_take(&bytes, SIGNATURE_SIZE);
    }
    return !bytes.failed && !bytes.left;
}

bool signal_verify(struct cursor bytes, const uint8_t key[OVERLAY_KEY_SIZE])
{
    size_t size = bytes.left - SIGNATURE_SIZE;
    struct buffer text = signed_bytes(bytes.next, size);
    EVP_PKEY *signer = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key, OVERLAY_KEY_SIZE);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok =
        signer && context && EVP_DigestVerifyInit(context, NULL, NULL, NULL, signer) == 1 &&
        EVP_DigestVerify(context, bytes.next + size, SIGNATURE_SIZE, text.data, text.size) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(signer);
    buffer_free(&text);
    return ok;
}
