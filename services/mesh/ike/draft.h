/* Writes a chain of payloads. Start from {0}. Whatever goes in is bounded by a limit first, so
 * running out of room is a broken invariant. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct draft {
    uint8_t bytes[4096];
    size_t size;
    size_t last;   /* where the open payload starts */
    uint8_t first; /* the first payload's type, or 0 */
};

/* Opens a payload, which takes all that is added until the next one. */
void draft_payload(struct draft *draft, uint8_t type);
void draft_bytes(struct draft *draft, const void *bytes, size_t size);
/* Big-endian, of 0 to 8 bytes. */
void draft_number(struct draft *draft, uint64_t value, size_t size);
/* Opens a notification that names no SA. Its data may follow. */
void draft_notify(struct draft *draft, uint16_t type);
/* A notification about the ESP SA with this SPI. */
void draft_notify_child(struct draft *draft, uint16_t type, uint32_t spi);
/* The SPIs are of ESP SAs; with none, it is the IKE SA that is deleted. */
void draft_delete(struct draft *draft, const uint32_t *spis, size_t count);
/* Ends the chain with payloads that are already written, of which the first has this type. */
void draft_chain(struct draft *draft, uint8_t type, const void *bytes, size_t size);

/* Stores a big-endian number anywhere, and returns its end. */
uint8_t *draft_store(uint8_t *out, uint64_t value, size_t size);
