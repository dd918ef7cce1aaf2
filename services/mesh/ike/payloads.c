#include "services/mesh/ike/payloads.h"

#include <stdlib.h>
#include <string.h>

#define CRITICAL 0x80

bool payloads_read_header(struct cursor datagram, struct header *out)
{
    uint64_t marker = cursor_number(&datagram, MARKER_SIZE);
    out->whole = datagram;
    out->spi_i = cursor_number(&datagram, 8);
    out->spi_r = cursor_number(&datagram, 8);
    out->first = cursor_number(&datagram, 1);
    out->major = cursor_number(&datagram, 1) >> 4;
    out->exchange = cursor_number(&datagram, 1);
    out->flags = cursor_number(&datagram, 1);
    out->id = cursor_number(&datagram, 4);
    uint64_t size = cursor_number(&datagram, 4);
    out->body = datagram;
    return !datagram.failed && !marker && out->spi_i && size == out->whole.left &&
           size <= IKE_MESSAGE_SIZE_MAX;
}

void payloads_write_header(uint8_t *out, const struct header *header, size_t size)
{
    out = payloads_store(out, header->spi_i, 8);
    out = payloads_store(out, header->spi_r, 8);
    *out++ = header->first;
    *out++ = 0x20;
    *out++ = header->exchange;
    *out++ = header->flags;
    payloads_store(payloads_store(out, header->id, 4), size, 4);
}

static void read_status(uint16_t type, struct cursor data, struct payloads *out)
{
    switch (type) {
    case NOTIFY_INITIAL_CONTACT:
        out->initial_contact = true;
        break;
    case NOTIFY_NAT_SOURCE:
        out->nat_source = true;
        break;
    case NOTIFY_NAT_DESTINATION:
        out->nat_destination = true;
        break;
    case NOTIFY_FRAGMENTATION:
        out->fragmentation = true;
        break;
    case NOTIFY_INTERMEDIATE:
        out->intermediate = true;
        break;
    case NOTIFY_ADDITIONAL_KEY_EXCHANGE:
        if (data.left <= IKE_LINK_SIZE_MAX)
            out->link = data;
        break;
    case NOTIFY_COOKIE:
        /* One that cannot be a cookie is ignored like any that is wrong (2.6). */
        if (data.left >= 1 && data.left <= COOKIE_SIZE_MAX)
            out->cookie = data;
        break;
    case NOTIFY_SIGNATURE_HASHES:
        while (data.left >= 2)
            out->identity_hash |= cursor_number(&data, 2) == HASH_IDENTITY;
        break;
    }
}

static bool read_notify(struct cursor body, struct payloads *out)
{
    uint8_t protocol = cursor_number(&body, 1);
    size_t spi_size = cursor_number(&body, 1);
    uint16_t type = cursor_number(&body, 2);
    struct cursor spi = cursor_over(cursor_take(&body, spi_size), spi_size);
    if (body.failed)
        return false;
    if (type == NOTIFY_REKEY_SA) {
        out->rekey = true;
        out->rekey_spi = protocol == PROTOCOL_ESP && spi_size == 4 ? cursor_number(&spi, 4) : 0;
    }
    if (type > NOTIFY_LAST_ERROR) {
        read_status(type, body, out);
        return true;
    }
    /* Type 0 is an error too, and no other hides one that ends the SA (3.10.1, 2.21). */
    if (!out->error || type == NOTIFY_INVALID_SYNTAX || type == NOTIFY_AUTHENTICATION_FAILED)
        out->error = type ? type : NOTIFY_LAST_ERROR;
    if (type == NOTIFY_INVALID_KE_PAYLOAD)
        out->wanted_group = cursor_number(&body, 2);
    return !body.failed;
}

static bool read_delete(struct cursor body, struct payloads *out)
{
    uint8_t protocol = cursor_number(&body, 1);
    size_t spi_size = cursor_number(&body, 1);
    size_t count = cursor_number(&body, 2);
    if (body.failed || body.left != spi_size * count)
        return false;
    out->delete_ike |= protocol == PROTOCOL_IKE;
    if (protocol != PROTOCOL_ESP)
        return true;
    if (spi_size != 4 || out->delete_count == IKE_DELETES_MAX)
        return false;
    out->deletes[out->delete_count++] = body;
    return true;
}

static bool keep_once(struct cursor *slot, struct cursor body, size_t least, size_t most)
{
    if (slot->next || body.failed || body.left < least || body.left > most)
        return false;
    *slot = body;
    return true;
}

static bool read_one(uint8_t type, bool critical, struct cursor body, struct payloads *out)
{
    switch (type) {
    case PAYLOAD_SA:
        return keep_once(&out->sa, body, 8, SIZE_MAX);
    case PAYLOAD_KE:
        out->group = cursor_number(&body, 4) >> 16;
        return keep_once(&out->ke, body, 0, SIZE_MAX);
    case PAYLOAD_IDI:
        return keep_once(&out->idi, body, 4, SIZE_MAX);
    case PAYLOAD_IDR:
        return keep_once(&out->idr, body, 4, SIZE_MAX);
    case PAYLOAD_AUTH:
        return keep_once(&out->auth, body, 4, SIZE_MAX);
    case PAYLOAD_NONCE:
        return keep_once(&out->nonce, body, NONCE_SIZE_MIN, NONCE_SIZE_MAX);
    case PAYLOAD_TSI:
        return keep_once(&out->tsi, body, 4, SIZE_MAX);
    case PAYLOAD_TSR:
        return keep_once(&out->tsr, body, 4, SIZE_MAX);
    case PAYLOAD_NOTIFY:
        return read_notify(body, out);
    case PAYLOAD_DELETE:
        return read_delete(body, out);
    }
    /* The critical bit means nothing on the types of RFC 7296 itself (3.2). */
    if (critical && (type < PAYLOAD_SA || type > PAYLOAD_EAP))
        out->unsupported = type;
    return true;
}

bool payloads_read(uint8_t first, struct cursor chain, struct payloads *out)
{
    *out = (struct payloads){0};
    for (uint8_t type = first; type;) {
        uint8_t next = cursor_number(&chain, 1);
        bool critical = cursor_number(&chain, 1) & CRITICAL;
        size_t size = cursor_number(&chain, 2);
        if (size < 4)
            return false;
        struct cursor body = cursor_over(cursor_take(&chain, size - 4), size - 4);
        if (chain.failed)
            return false;
        if (type == PAYLOAD_SK || type == PAYLOAD_SKF) {
            out->sealed = body;
            out->sealed_type = type;
            out->sealed_first = next;
            break;
        }
        if (!read_one(type, critical, body, out))
            return false;
        type = next;
    }
    return !chain.left;
}

uint8_t *payloads_store(uint8_t *out, uint64_t value, size_t size)
{
    for (size_t i = size; i > 0; i--, value >>= 8)
        out[i - 1] = (uint8_t)value;
    return out + size;
}

static uint8_t *reserve(struct payload_writer *writer, size_t size)
{
    if (size > sizeof writer->bytes - writer->size)
        abort();
    writer->size += size;
    payloads_store(writer->bytes + writer->last + 2, writer->size - writer->last, 2);
    return writer->bytes + writer->size - size;
}

void payloads_add(struct payload_writer *writer, uint8_t type)
{
    if (writer->size)
        writer->bytes[writer->last] = type;
    else
        writer->first = type;
    writer->last = writer->size;
    payloads_store(reserve(writer, 4), 0, 2);
}

void payloads_add_bytes(struct payload_writer *writer, const void *bytes, size_t size)
{
    if (size)
        memcpy(reserve(writer, size), bytes, size);
}

void payloads_add_number(struct payload_writer *writer, uint64_t value, size_t size)
{
    payloads_store(reserve(writer, size), value, size);
}

void payloads_add_notify(struct payload_writer *writer, uint16_t type)
{
    payloads_add(writer, PAYLOAD_NOTIFY);
    payloads_add_number(writer, type, 4);
}

void payloads_add_child_notify(struct payload_writer *writer, uint16_t type, uint32_t spi)
{
    payloads_add(writer, PAYLOAD_NOTIFY);
    payloads_add_number(writer, PROTOCOL_ESP, 1);
    payloads_add_number(writer, sizeof spi, 1);
    payloads_add_number(writer, type, 2);
    payloads_add_number(writer, spi, sizeof spi);
}

void payloads_add_delete(struct payload_writer *writer, const uint32_t *spis, size_t count)
{
    payloads_add(writer, PAYLOAD_DELETE);
    payloads_add_number(writer, count ? PROTOCOL_ESP : PROTOCOL_IKE, 1);
    payloads_add_number(writer, count ? 4 : 0, 1);
    payloads_add_number(writer, count, 2);
    for (size_t i = 0; i < count; i++)
        payloads_add_number(writer, spis[i], 4);
}

void payloads_add_chain(struct payload_writer *writer, uint8_t type, const void *bytes, size_t size)
{
    if (!writer->size || size > sizeof writer->bytes - writer->size)
        abort();
    writer->bytes[writer->last] = type;
    memcpy(writer->bytes + writer->size, bytes, size);
    writer->size += size;
}
