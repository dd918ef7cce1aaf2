/* Reads and writes messages (RFC 7296 3). Every cursor that is read points into the message. */
#pragma once

#include "lib/base/cursor.h"
#include "services/mesh/ike/constants.h"
#include "services/mesh/ike/iana.h"

#define MARKER_SIZE 4 /* the zeros that tell IKE from ESP (RFC 3948 2.2) */
#define HEADER_SIZE 28
#define NONCE_SIZE_MIN 16
#define NONCE_SIZE_MAX 256
#define COOKIE_SIZE_MAX 64

struct header {
    uint64_t spi_i, spi_r;
    uint8_t first, major, exchange, flags;
    uint32_t id;
    struct cursor whole; /* without the marker */
    struct cursor body;
};

/* A payload that is absent has a cursor whose `next` is NULL. */
struct payloads {
    struct cursor sa, ke, nonce, idi, idr, auth, tsi, tsr, cookie;
    struct cursor link; /* the data of ADDITIONAL_KEY_EXCHANGE */
    uint16_t group;     /* of `ke`, which is the value alone */

    struct cursor sealed; /* the body of an SK or SKF payload */
    uint8_t sealed_type, sealed_first;

    uint16_t error;        /* the first error notified or a fatal one; or 0 */
    uint16_t wanted_group; /* with INVALID_KE_PAYLOAD */
    uint8_t unsupported;   /* the type of an unknown critical payload, or 0 */
    bool initial_contact, nat_source, nat_destination, fragmentation, identity_hash, intermediate;
    bool rekey;
    uint32_t rekey_spi; /* 0 unless it is an ESP SA that is rekeyed */

    bool delete_ike;
    struct cursor deletes[IKE_DELETES_MAX]; /* lists of ESP SPIs */
    size_t delete_count;
};

/* `datagram` starts with the marker. */
bool payloads_read_header(struct cursor datagram, struct header *out);
/* `out` has room for HEADER_SIZE. `size` is that of the whole message. */
void payloads_write_header(uint8_t *out, const struct header *header, size_t size);
bool payloads_read(uint8_t first, struct cursor chain, struct payloads *out);

/* Builds a chain of payloads. Start from {0}. Every input has a limit of its own, so running out of
 * room is a bug, and aborts. */

struct payload_writer {
    uint8_t bytes[4096];
    size_t size;
    size_t last;   /* where the open payload starts */
    uint8_t first; /* the first payload's type, or 0 */
};

/* Opens a payload, which takes all that is added until the next one. */
void payloads_add(struct payload_writer *writer, uint8_t type);
void payloads_add_bytes(struct payload_writer *writer, const void *bytes, size_t size);
/* Big-endian, of 0 to 8 bytes. */
void payloads_add_number(struct payload_writer *writer, uint64_t value, size_t size);
/* Opens a notification that names no SA. Its data may follow. */
void payloads_add_notify(struct payload_writer *writer, uint16_t type);
/* A notification about the ESP SA with this SPI. */
void payloads_add_child_notify(struct payload_writer *writer, uint16_t type, uint32_t spi);
/* The SPIs are of ESP SAs; with none, it is the IKE SA that is deleted. */
void payloads_add_delete(struct payload_writer *writer, const uint32_t *spis, size_t count);
/* Ends the chain with payloads that are already written, of which the first has this type. */
void payloads_add_chain(struct payload_writer *writer, uint8_t type, const void *bytes,
                        size_t size);

/* Stores a big-endian number anywhere, and returns its end. */
uint8_t *payloads_store(uint8_t *out, uint64_t value, size_t size);
