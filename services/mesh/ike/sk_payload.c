#include "services/mesh/ike/sk_payload.h"

#include <openssl/evp.h>
#include <string.h>

#include "services/mesh/ike/crypto.h"
#include "services/mesh/ike/payloads.h"

#define SALT_SIZE 4
#define IV_SIZE 8
#define TAG_SIZE 16
#define NUMBERS_SIZE 4 /* a fragment's number, and the total */
/* With the payload's header and the byte that counts the padding. */
#define OVERHEAD (MARKER_SIZE + HEADER_SIZE + 4 + IV_SIZE + 1 + TAG_SIZE)

/* Everything from `message` up to the IV is associated data. */
static EVP_CIPHER_CTX *begin(const struct sk_payload_key *key, const uint8_t *message,
                             const uint8_t *iv, bool sealing)
{
    uint8_t nonce[SALT_SIZE + IV_SIZE];
    memcpy(nonce, key->bytes + TUNNEL_KEY_SIZE - SALT_SIZE, SALT_SIZE);
    memcpy(nonce + SALT_SIZE, iv, IV_SIZE);
    const EVP_CIPHER *cipher =
        key->cipher == CIPHER_AES_GCM_16 ? EVP_aes_256_gcm() : EVP_chacha20_poly1305();
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int size;
    crypto_require(context &&
                   EVP_CipherInit_ex(context, cipher, NULL, key->bytes, nonce, sealing) &&
                   EVP_CipherUpdate(context, NULL, &size, message, (int)(iv - message)));
    return context;
}

static void seal_one(struct sk_payload_key *key, struct header header,
                     const struct sk_payload *part, struct buffer *out)
{
    size_t size = OVERHEAD + (part->total ? NUMBERS_SIZE : 0) + part->plain.left;
    uint8_t *message =
        payloads_store(payloads_store(buffer_room(out, 2 + size), size, 2), 0, MARKER_SIZE);
    out->size += 2 + size;
    header.first = part->total ? PAYLOAD_SKF : PAYLOAD_SK;
    payloads_write_header(message, &header, size - MARKER_SIZE);
    uint8_t *iv = payloads_store(message + HEADER_SIZE, part->first, 1);
    iv = payloads_store(iv, size - MARKER_SIZE - HEADER_SIZE, 3);
    if (part->total)
        iv = payloads_store(payloads_store(iv, part->number, 2), part->total, 2);
    uint8_t *text = payloads_store(iv, key->next_iv++, IV_SIZE);
    if (part->plain.left)
        memcpy(text, part->plain.next, part->plain.left);
    uint8_t *tag = payloads_store(text + part->plain.left, 0, 1);

    EVP_CIPHER_CTX *context = begin(key, message, iv, true);
    int done;
    crypto_require(EVP_CipherUpdate(context, text, &done, text, (int)(tag - text)) &&
                   EVP_CipherFinal_ex(context, tag, &done) &&
                   EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag));
    EVP_CIPHER_CTX_free(context);
}

void sk_payload_seal(struct sk_payload_key *key, const struct header *header, struct cursor plain,
                     size_t room, struct buffer *out)
{
    struct sk_payload part = {.first = header->first, .plain = plain};
    if (OVERHEAD + plain.left <= room) {
        seal_one(key, *header, &part, out);
        return;
    }
    size_t step = room - OVERHEAD - NUMBERS_SIZE;
    part.total = (plain.left + step - 1) / step;
    for (part.number = 1; plain.left; part.number++, part.first = 0) {
        size_t size = plain.left < step ? plain.left : step;
        part.plain = cursor_over(cursor_take(&plain, size), size);
        seal_one(key, *header, &part, out);
    }
}

bool sk_payload_open(const struct sk_payload_key *key, const struct header *header,
                     uint8_t space[IKE_MESSAGE_SIZE_MAX], struct sk_payload *out)
{
    struct payloads outer;
    if (!payloads_read(header->first, header->body, &outer) || !outer.sealed_type)
        return false;
    struct cursor body = outer.sealed;
    *out =
        (struct sk_payload){.first = outer.sealed_first, .errors.unsupported = outer.unsupported};
    if (outer.sealed_type == PAYLOAD_SKF) {
        out->number = cursor_number(&body, 2);
        out->total = cursor_number(&body, 2);
        if (!out->number || out->number > out->total || out->total > IKE_FRAGMENTS_MAX)
            return false;
    }
    const uint8_t *iv = cursor_take(&body, IV_SIZE);
    if (!iv || body.left <= TAG_SIZE)
        return false;
    size_t size = body.left - TAG_SIZE;
    const uint8_t *text = cursor_take(&body, size);
    uint8_t tag[TAG_SIZE];
    cursor_copy(&body, tag, sizeof tag);

    EVP_CIPHER_CTX *context = begin(key, header->whole.next, iv, false);
    int done;
    bool authentic = EVP_CipherUpdate(context, space, &done, text, (int)size) &&
                     EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) &&
                     EVP_CipherFinal_ex(context, tag, &done) > 0;
    EVP_CIPHER_CTX_free(context);
    if (!authentic)
        return false;
    out->errors.bad_padding = space[size - 1] >= size;
    out->plain = cursor_over(space, out->errors.bad_padding ? 0 : size - 1 - space[size - 1]);
    return true;
}

void sk_payload_clear(struct sk_payload_fragments *fragments)
{
    buffer_free(&fragments->bytes);
    *fragments = (struct sk_payload_fragments){0};
}

bool sk_payload_reassemble(struct sk_payload_fragments *fragments, struct sk_payload *fragment,
                           uint8_t space[IKE_MESSAGE_SIZE_MAX])
{
    /* A sender that tries smaller fragments starts again with a greater total (RFC 7383 2.6). */
    if (fragment->total > fragments->total) {
        sk_payload_clear(fragments);
        fragments->total = fragment->total;
    }
    unsigned index = fragment->number - 1;
    if (fragment->total < fragments->total || fragments->have >> index & 1 ||
        fragments->bytes.size + fragment->plain.left > IKE_MESSAGE_SIZE_MAX)
        return false;
    fragments->pieces[index].start = fragments->bytes.size;
    fragments->pieces[index].size = fragment->plain.left;
    fragments->have |= (uint64_t)1 << index;
    buffer_add(&fragments->bytes, fragment->plain.next, fragment->plain.left);
    if (!index)
        fragments->first = fragment->first;
    if (fragment->errors.unsupported)
        fragments->errors.unsupported = fragment->errors.unsupported;
    fragments->errors.bad_padding |= fragment->errors.bad_padding;
    if ((unsigned)__builtin_popcountll(fragments->have) < fragments->total)
        return false;

    size_t size = 0;
    for (unsigned i = 0; i < fragments->total; size += fragments->pieces[i++].size)
        if (fragments->pieces[i].size)
            memcpy(space + size, fragments->bytes.data + fragments->pieces[i].start,
                   fragments->pieces[i].size);
    *fragment = (struct sk_payload){
        .first = fragments->first, .plain = cursor_over(space, size), .errors = fragments->errors};
    sk_payload_clear(fragments);
    return true;
}
