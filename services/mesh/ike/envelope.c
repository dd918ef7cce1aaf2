#include "services/mesh/ike/envelope.h"

#include <openssl/evp.h>
#include <string.h>

#include "services/mesh/ike/draft.h"
#include "services/mesh/ike/libcrypto.h"

#define SALT_SIZE 4
#define IV_SIZE 8
#define TAG_SIZE 16
#define NUMBERS_SIZE 4 /* a fragment's number, and the total */
/* With the payload's header and the byte that counts the padding. */
#define OVERHEAD (MARKER_SIZE + HEADER_SIZE + 4 + IV_SIZE + 1 + TAG_SIZE)

/* Everything from `message` up to the IV is associated data. */
static EVP_CIPHER_CTX *begin(const struct envelope_key *key, const uint8_t *message,
                             const uint8_t *iv, bool sealing)
{
    uint8_t nonce[SALT_SIZE + IV_SIZE];
    memcpy(nonce, key->bytes + TUNNEL_KEY_SIZE - SALT_SIZE, SALT_SIZE);
    memcpy(nonce + SALT_SIZE, iv, IV_SIZE);
    const EVP_CIPHER *cipher =
        key->cipher == CIPHER_AES_GCM_16 ? EVP_aes_256_gcm() : EVP_chacha20_poly1305();
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    int size;
    libcrypto_require(context &&
                      EVP_CipherInit_ex(context, cipher, NULL, key->bytes, nonce, sealing) &&
                      EVP_CipherUpdate(context, NULL, &size, message, (int)(iv - message)));
    return context;
}

static void seal_one(struct envelope_key *key, struct header header, const struct envelope *part,
                     struct buffer *out)
{
    size_t size = OVERHEAD + (part->total ? NUMBERS_SIZE : 0) + part->plain.left;
    uint8_t *message =
        draft_store(draft_store(buffer_room(out, 2 + size), size, 2), 0, MARKER_SIZE);
    out->size += 2 + size;
    header.first = part->total ? PAYLOAD_SKF : PAYLOAD_SK;
    payloads_write_header(message, &header, size - MARKER_SIZE);
    uint8_t *iv = draft_store(message + HEADER_SIZE, part->first, 1);
    iv = draft_store(iv, size - MARKER_SIZE - HEADER_SIZE, 3);
    if (part->total)
        iv = draft_store(draft_store(iv, part->number, 2), part->total, 2);
    uint8_t *text = draft_store(iv, key->next_iv++, IV_SIZE);
    if (part->plain.left)
        memcpy(text, part->plain.next, part->plain.left);
    uint8_t *tag = draft_store(text + part->plain.left, 0, 1);

    EVP_CIPHER_CTX *context = begin(key, message, iv, true);
    int done;
    libcrypto_require(EVP_CipherUpdate(context, text, &done, text, (int)(tag - text)) &&
                      EVP_CipherFinal_ex(context, tag, &done) &&
                      EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag));
    EVP_CIPHER_CTX_free(context);
}

void envelope_seal(struct envelope_key *key, const struct header *header, struct cursor plain,
                   size_t room, struct buffer *out)
{
    struct envelope part = {.first = header->first, .plain = plain};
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

bool envelope_open(const struct envelope_key *key, const struct header *header,
                   uint8_t space[IKE_MESSAGE_SIZE_MAX], struct envelope *out)
{
    struct payloads outer;
    if (!payloads_read(header->first, header->body, &outer) || !outer.sealed_type)
        return false;
    struct cursor body = outer.sealed;
    *out = (struct envelope){.first = outer.sealed_first, .flaws.unsupported = outer.unsupported};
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
    out->flaws.bad_padding = space[size - 1] >= size;
    out->plain = cursor_over(space, out->flaws.bad_padding ? 0 : size - 1 - space[size - 1]);
    return true;
}

void envelope_clear(struct envelope_pile *pile)
{
    buffer_free(&pile->bytes);
    *pile = (struct envelope_pile){0};
}

bool envelope_gather(struct envelope_pile *pile, struct envelope *fragment,
                     uint8_t space[IKE_MESSAGE_SIZE_MAX])
{
    /* A sender that tries smaller fragments starts again with a greater total (RFC 7383 2.6). */
    if (fragment->total > pile->total) {
        envelope_clear(pile);
        pile->total = fragment->total;
    }
    unsigned index = fragment->number - 1;
    if (fragment->total < pile->total || pile->have >> index & 1 ||
        pile->bytes.size + fragment->plain.left > IKE_MESSAGE_SIZE_MAX)
        return false;
    pile->pieces[index].start = pile->bytes.size;
    pile->pieces[index].size = fragment->plain.left;
    pile->have |= (uint64_t)1 << index;
    buffer_add(&pile->bytes, fragment->plain.next, fragment->plain.left);
    if (!index)
        pile->first = fragment->first;
    if (fragment->flaws.unsupported)
        pile->flaws.unsupported = fragment->flaws.unsupported;
    pile->flaws.bad_padding |= fragment->flaws.bad_padding;
    if ((unsigned)__builtin_popcountll(pile->have) < pile->total)
        return false;

    size_t size = 0;
    for (unsigned i = 0; i < pile->total; size += pile->pieces[i++].size)
        if (pile->pieces[i].size)
            memcpy(space + size, pile->bytes.data + pile->pieces[i].start, pile->pieces[i].size);
    *fragment = (struct envelope){
        .first = pile->first, .plain = cursor_over(space, size), .flaws = pile->flaws};
    envelope_clear(pile);
    return true;
}
