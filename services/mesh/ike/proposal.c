#include "services/mesh/ike/proposal.h"

#include <stdio.h>

#define MORE_PROPOSALS 2
#define MORE_TRANSFORMS 3
#define SHORT_ATTRIBUTE 0x8000
#define KEY_OF_256_BITS 0x800e0100u /* the attribute, whole */

struct transform {
    uint8_t type;
    uint16_t id;
};

struct transforms {
    struct transform items[3 * ALGORITHM_CHOICES + TRANSFORM_ADDITIONAL_LAST];
    size_t count;
};

/* What one proposal of the peer's has in common with us. */
struct match {
    struct proposal proposal;
    unsigned types;               /* a bit for each type seen */
    unsigned with_none, with_kem; /* likewise, the additional key exchanges that offer these */
    bool unacceptable, repeated, no_esn;
};

static bool is_ike(enum proposal_use use)
{
    return use == PROPOSAL_INITIAL_IKE || use == PROPOSAL_REKEY_IKE;
}

static size_t spi_size(enum proposal_use use)
{
    return use == PROPOSAL_INITIAL_IKE ? 0 : use == PROPOSAL_REKEY_IKE ? 8 : 4;
}

static bool may_have_group(const struct algorithms *algorithms, enum proposal_use use)
{
    return is_ike(use) || (use == PROPOSAL_REKEY_CHILD && algorithms->pfs);
}

static bool listed(const uint16_t list[ALGORITHM_CHOICES], uint16_t id)
{
    for (size_t i = 0; i < ALGORITHM_CHOICES; i++)
        if (id && list[i] == id)
            return true;
    return false;
}

bool proposal_has_group(const struct algorithms *algorithms, uint16_t group)
{
    return listed(algorithms->groups, group);
}

static void add(struct transforms *list, uint8_t type, uint16_t id)
{
    list->items[list->count++] = (struct transform){type, id};
}

static void add_all(struct transforms *list, uint8_t type, const uint16_t ids[ALGORITHM_CHOICES])
{
    for (size_t i = 0; i < ALGORITHM_CHOICES && ids[i]; i++)
        add(list, type, ids[i]);
}

/* ChaCha20 has one key size, and so no attribute (RFC 7634 4). */
static bool has_key_size(struct transform transform)
{
    return transform.type == TRANSFORM_CIPHER && transform.id == CIPHER_AES_GCM_16;
}

static void write_one(struct payload_writer *writer, const struct proposal *head,
                      const struct transforms *list, bool more)
{
    size_t start = writer->size;
    payloads_add_number(writer, more ? MORE_PROPOSALS : 0, 1);
    payloads_add_number(writer, 0, 3);
    payloads_add_number(writer, head->number, 1);
    payloads_add_number(writer, is_ike(head->use) ? PROTOCOL_IKE : PROTOCOL_ESP, 1);
    payloads_add_number(writer, spi_size(head->use), 1);
    payloads_add_number(writer, list->count, 1);
    payloads_add_number(writer, head->spi, spi_size(head->use));
    for (size_t i = 0; i < list->count; i++) {
        bool sized = has_key_size(list->items[i]);
        payloads_add_number(writer, i + 1 < list->count ? MORE_TRANSFORMS : 0, 1);
        payloads_add_number(writer, sized ? 12 : 8, 3);
        payloads_add_number(writer, list->items[i].type, 1);
        payloads_add_number(writer, list->items[i].id, 3);
        payloads_add_number(writer, KEY_OF_256_BITS, sized ? 4 : 0);
    }
    payloads_store(writer->bytes + start + 2, writer->size - start, 2);
}

/* A child's rekey is offered twice, with a group and then without, for the peer to choose. So is an
 * IKE SA with ML-KEM, since a peer that does not know its type skips the whole proposal. */
static unsigned offers(const struct algorithms *algorithms, enum proposal_use use)
{
    bool twice = is_ike(use) ? algorithms->hybrid : may_have_group(algorithms, use);
    return twice ? 2 : 1;
}

static bool offers_kem(const struct algorithms *algorithms, enum proposal_use use, unsigned number)
{
    return number == 1 && is_ike(use) && algorithms->hybrid;
}

static bool offers_groups(const struct algorithms *algorithms, enum proposal_use use,
                          unsigned number)
{
    return is_ike(use) || (number == 1 && may_have_group(algorithms, use));
}

void proposal_offer(struct payload_writer *writer, const struct algorithms *algorithms,
                    enum proposal_use use, uint64_t spi)
{
    payloads_add(writer, PAYLOAD_SA);
    for (unsigned number = 1; number <= offers(algorithms, use); number++) {
        struct transforms list = {0};
        add_all(&list, TRANSFORM_CIPHER, algorithms->ciphers);
        if (is_ike(use))
            add_all(&list, TRANSFORM_PRF, algorithms->prfs);
        if (offers_groups(algorithms, use, number))
            add_all(&list, TRANSFORM_GROUP, algorithms->groups);
        if (offers_kem(algorithms, use, number))
            add(&list, TRANSFORM_ADDITIONAL_FIRST, GROUP_MLKEM768);
        if (!is_ike(use))
            add(&list, TRANSFORM_ESN, 0);
        write_one(writer, &(struct proposal){.use = use, .number = number, .spi = spi}, &list,
                  number < offers(algorithms, use));
    }
}

void proposal_answer(struct payload_writer *writer, const struct proposal *chosen, uint64_t spi)
{
    struct transforms list = {0};
    add(&list, TRANSFORM_CIPHER, chosen->cipher);
    if (is_ike(chosen->use))
        add(&list, TRANSFORM_PRF, chosen->prf);
    if (chosen->no_integrity)
        add(&list, TRANSFORM_INTEGRITY, 0);
    if (chosen->group || chosen->no_group)
        add(&list, TRANSFORM_GROUP, chosen->group);
    if (!is_ike(chosen->use))
        add(&list, TRANSFORM_ESN, 0);
    for (unsigned type = TRANSFORM_ADDITIONAL_FIRST; type <= TRANSFORM_ADDITIONAL_LAST; type++)
        if (chosen->additional >> type & 1)
            add(&list, (uint8_t)type, type == chosen->kem_type ? GROUP_MLKEM768 : 0);
    struct proposal head = *chosen;
    head.spi = spi;
    payloads_add(writer, PAYLOAD_SA);
    write_one(writer, &head, &list, false);
}

static bool has_type(const struct match *match, uint8_t type)
{
    return match->types >> type & 1;
}

static void match_transform(struct match *match, const struct algorithms *algorithms,
                            struct transform offered, uint16_t guess)
{
    struct proposal *best = &match->proposal;
    if (offered.type == TRANSFORM_CIPHER && !best->cipher &&
        listed(algorithms->ciphers, offered.id))
        best->cipher = offered.id;
    if (offered.type == TRANSFORM_PRF && !best->prf && listed(algorithms->prfs, offered.id))
        best->prf = offered.id;
    if (offered.type == TRANSFORM_GROUP && (!best->group || offered.id == guess) &&
        may_have_group(algorithms, best->use) && listed(algorithms->groups, offered.id))
        best->group = offered.id;
    best->no_integrity |= offered.type == TRANSFORM_INTEGRITY && !offered.id;
    best->no_group |= offered.type == TRANSFORM_GROUP && !offered.id;
    match->no_esn |= offered.type == TRANSFORM_ESN && !offered.id;
    if (offered.type >= TRANSFORM_ADDITIONAL_FIRST && !offered.id)
        match->with_none |= 1u << offered.type;
    if (offered.type >= TRANSFORM_ADDITIONAL_FIRST && offered.id == GROUP_MLKEM768 &&
        algorithms->hybrid && is_ike(best->use))
        match->with_kem |= 1u << offered.type;
}

/* The inside of a proposal or a transform, which start alike. */
static struct cursor take_substructure(struct cursor *from)
{
    size_t size = cursor_number(from, 4) & 0xffff;
    from->failed |= size < 8;
    const uint8_t *bytes = from->failed ? NULL : cursor_take(from, size - 4);
    return cursor_over(bytes, bytes ? size - 4 : 0);
}

/* Whether each attribute's length keeps to the transform's (3.3). */
static bool are_attributes(struct cursor list)
{
    while (list.left) {
        bool is_short = cursor_number(&list, 2) & SHORT_ATTRIBUTE;
        cursor_take(&list, is_short ? 2 : cursor_number(&list, 2));
    }
    return !list.failed;
}

/* An unknown type makes the proposal unacceptable; an unknown attribute, the transform (3.3.6). */
static void read_transform(struct cursor body, const struct algorithms *algorithms, uint16_t guess,
                           struct match *match)
{
    struct transform offered = {.type = cursor_number(&body, 1)};
    offered.id = (uint16_t)cursor_number(&body, 3);
    if (offered.type < TRANSFORM_CIPHER || offered.type > TRANSFORM_ADDITIONAL_LAST ||
        offered.type == (is_ike(match->proposal.use) ? TRANSFORM_ESN : TRANSFORM_PRF)) {
        match->unacceptable = true;
        return;
    }
    match->repeated |= has_type(match, offered.type);
    match->types |= 1u << offered.type;
    if ((!has_key_size(offered) || cursor_number(&body, 4) == KEY_OF_256_BITS) && !body.left)
        match_transform(match, algorithms, offered, guess);
}

/* False if it is malformed. */
static bool read_proposal(struct cursor *sa, const struct algorithms *algorithms,
                          enum proposal_use use, uint16_t guess, struct match *out)
{
    struct cursor body = take_substructure(sa);
    *out = (struct match){.proposal = {.use = use, .number = cursor_number(&body, 1)}};
    uint8_t protocol = cursor_number(&body, 1);
    size_t size = cursor_number(&body, 1);
    size_t count = cursor_number(&body, 1);
    struct cursor spi = cursor_over(cursor_take(&body, size), size);
    if (protocol != (is_ike(use) ? PROTOCOL_IKE : PROTOCOL_ESP) || size != spi_size(use)) {
        out->unacceptable = true;
    } else if (size && !body.failed) {
        out->proposal.spi = cursor_number(&spi, size);
        out->unacceptable = out->proposal.spi < (is_ike(use) ? 1 : ESP_SPI_MIN);
    }
    for (size_t i = 0; i < count && !body.failed; i++) {
        struct cursor transform = take_substructure(&body), attributes = transform;
        cursor_take(&attributes, 4);
        body.failed |= !are_attributes(attributes);
        read_transform(transform, algorithms, guess, out);
    }
    return !body.failed && !body.left;
}

/* One type gets ML-KEM, and all others must allow NONE. Without IKE_INTERMEDIATE these types are
 * unknown in IKE_SA_INIT (RFC 9370 2.2.1). */
static bool choose_additional(struct match *match, bool intermediate)
{
    struct proposal *best = &match->proposal;
    best->additional = match->types >> TRANSFORM_ADDITIONAL_FIRST << TRANSFORM_ADDITIONAL_FIRST;
    unsigned required = best->additional & ~match->with_none;
    unsigned possible = required ? required & match->with_kem : match->with_kem;
    best->kem_type = possible ? (uint8_t)__builtin_ctz(possible) : 0;
    return !(required & ~(1u << best->kem_type)) &&
           (!best->additional || intermediate || best->use != PROPOSAL_INITIAL_IKE);
}

/* An offer of integrity algorithms is passed over, as the ciphers need none (RFC 5282 8). */
static bool is_acceptable(struct match *match, uint16_t guess, bool intermediate)
{
    struct proposal *best = &match->proposal;
    bool group_optional =
        !is_ike(best->use) && (best->no_group || best->use == PROPOSAL_INITIAL_CHILD ||
                               !has_type(match, TRANSFORM_GROUP));
    if (group_optional && best->group != guess)
        best->group = 0;
    return !match->unacceptable && choose_additional(match, intermediate) && best->cipher &&
           (best->group || group_optional) && (is_ike(best->use) ? best->prf != 0 : match->no_esn);
}

uint16_t proposal_choose(const struct payloads *request, const struct algorithms *algorithms,
                         enum proposal_use use, struct proposal *out)
{
    *out = (struct proposal){0};
    struct proposal chosen = {0};
    for (struct cursor sa = request->sa; sa.left;) {
        struct match match;
        if (!read_proposal(&sa, algorithms, use, request->group, &match))
            return NOTIFY_INVALID_SYNTAX;
        if (!chosen.cipher && is_acceptable(&match, request->group, request->intermediate))
            chosen = match.proposal;
    }
    *out = chosen;
    if (!chosen.cipher)
        return NOTIFY_NO_PROPOSAL_CHOSEN;
    return chosen.group && chosen.group != request->group ? NOTIFY_INVALID_KE_PAYLOAD : 0;
}

void proposal_refuse(struct payload_writer *writer, uint16_t error, const struct proposal *chosen)
{
    payloads_add_notify(writer, error);
    if (error == NOTIFY_INVALID_KE_PAYLOAD)
        payloads_add_number(writer, chosen->group, 2);
}

bool proposal_check(const struct payloads *response, const struct algorithms *algorithms,
                    enum proposal_use use, uint16_t group, struct proposal *out)
{
    struct cursor sa = response->sa;
    struct match match;
    if (!read_proposal(&sa, algorithms, use, group, &match) ||
        !is_acceptable(&match, group, response->intermediate))
        return false;
    *out = match.proposal;
    if (sa.left || match.repeated || out->number < 1 || out->number > offers(algorithms, use) ||
        (has_type(&match, TRANSFORM_INTEGRITY) && !out->no_integrity))
        return false;
    if (offers_kem(algorithms, use, out->number)
            ? out->kem_type != TRANSFORM_ADDITIONAL_FIRST || out->additional != 1u << out->kem_type
            : out->additional)
        return false;
    if (offers_groups(algorithms, use, out->number))
        return out->group && out->group == group && response->group == group;
    return !has_type(&match, TRANSFORM_GROUP) || out->no_group;
}

const char *proposal_key_exchange(const struct proposal *chosen)
{
    if (chosen->group == GROUP_X25519)
        return chosen->kem_type ? "X25519 + ML-KEM-768" : "X25519";
    return chosen->kem_type ? "P-256 + ML-KEM-768" : "P-256";
}

void proposal_name(const struct proposal *chosen, char *out, size_t size)
{
    snprintf(out, size, "%s-%s-%s%s",
             chosen->cipher == CIPHER_AES_GCM_16 ? "aes256gcm16" : "chacha20poly1305",
             chosen->prf == PRF_SHA256 ? "prfsha256" : "prfsha384",
             chosen->group == GROUP_X25519 ? "x25519" : "ecp256",
             chosen->kem_type ? "-mlkem768" : "");
}
