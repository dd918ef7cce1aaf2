#include "services/mesh/ike/draft.h"

#include <stdlib.h>
#include <string.h>

#include "services/mesh/ike/registry.h"

uint8_t *draft_store(uint8_t *out, uint64_t value, size_t size)
{
    for (size_t i = size; i > 0; i--, value >>= 8)
        out[i - 1] = (uint8_t)value;
    return out + size;
}

static uint8_t *grow(struct draft *draft, size_t size)
{
    if (size > sizeof draft->bytes - draft->size)
        abort();
    draft->size += size;
    draft_store(draft->bytes + draft->last + 2, draft->size - draft->last, 2);
    return draft->bytes + draft->size - size;
}

void draft_payload(struct draft *draft, uint8_t type)
{
    if (draft->size)
        draft->bytes[draft->last] = type;
    else
        draft->first = type;
    draft->last = draft->size;
    draft_store(grow(draft, 4), 0, 2);
}

void draft_bytes(struct draft *draft, const void *bytes, size_t size)
{
    if (size)
        memcpy(grow(draft, size), bytes, size);
}

void draft_number(struct draft *draft, uint64_t value, size_t size)
{
    draft_store(grow(draft, size), value, size);
}

void draft_notify(struct draft *draft, uint16_t type)
{
    draft_payload(draft, PAYLOAD_NOTIFY);
    draft_number(draft, type, 4);
}

void draft_notify_child(struct draft *draft, uint16_t type, uint32_t spi)
{
    draft_payload(draft, PAYLOAD_NOTIFY);
    draft_number(draft, PROTOCOL_ESP, 1);
    draft_number(draft, sizeof spi, 1);
    draft_number(draft, type, 2);
    draft_number(draft, spi, sizeof spi);
}

void draft_delete(struct draft *draft, const uint32_t *spis, size_t count)
{
    draft_payload(draft, PAYLOAD_DELETE);
    draft_number(draft, count ? PROTOCOL_ESP : PROTOCOL_IKE, 1);
    draft_number(draft, count ? 4 : 0, 1);
    draft_number(draft, count, 2);
    for (size_t i = 0; i < count; i++)
        draft_number(draft, spis[i], 4);
}

void draft_chain(struct draft *draft, uint8_t type, const void *bytes, size_t size)
{
    if (!draft->size || size > sizeof draft->bytes - draft->size)
        abort();
    draft->bytes[draft->last] = type;
    memcpy(draft->bytes + draft->size, bytes, size);
    draft->size += size;
}
