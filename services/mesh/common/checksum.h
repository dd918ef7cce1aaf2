/* The Internet checksum (RFC 1071). A sum is only for these functions: start from 0. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Every piece but the last has an even size. */
uint64_t checksum_add(uint64_t sum, const void *bytes, size_t size);
/* The pseudo-header of an IPv4 or IPv6 packet that carries `size` bytes of `protocol`. */
uint64_t checksum_pseudo(const uint8_t *ip_header, uint8_t protocol, size_t size);
/* The value of the checksum field, as a big-endian number; 0 over bytes whose field is right. */
uint16_t checksum_finish(uint64_t sum);
/* Mends the checksum at `field` after a 16-bit word that it covers has changed (RFC 1624). */
void checksum_replace(uint8_t *field, uint16_t old_word, uint16_t new_word);
