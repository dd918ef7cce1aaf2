#include "services/mesh/common/checksum.h"

#include <arpa/inet.h>
#include <string.h>

/* Every 64-bit processor has vectors this wide. */
typedef uint64_t lanes __attribute__((vector_size(16)));
#define BLOCK_SIZE (4 * sizeof(lanes))

/* Whole lanes are added and may wrap. Their upper halves are added apart as well, which is enough
 * to tell what the lower halves came to. */
static uint64_t add_blocks(const uint8_t *next, size_t count)
{
    lanes wholes = {0}, uppers = {0};
    for (; count; count--, next += BLOCK_SIZE) {
        lanes a, b, c, d;
        memcpy(&a, next, sizeof a);
        memcpy(&b, next + sizeof a, sizeof a);
        memcpy(&c, next + 2 * sizeof a, sizeof a);
        memcpy(&d, next + 3 * sizeof a, sizeof a);
        wholes += (a + b) + (c + d);
        uppers += ((a >> 32) + (b >> 32)) + ((c >> 32) + (d >> 32));
    }
    lanes sums = wholes - (uppers << 32) + uppers;
    return sums[0] + sums[1];
}

/* Words are added in the machine's byte order and swapped once at the end (RFC 1071 2B). */
uint64_t checksum_add(uint64_t sum, const void *bytes, size_t size)
{
    const uint8_t *next = bytes;
    sum += add_blocks(next, size / BLOCK_SIZE);
    next += size - size % BLOCK_SIZE;
    size %= BLOCK_SIZE;
    uint32_t word;
    for (; size >= sizeof word; next += sizeof word, size -= sizeof word) {
        memcpy(&word, next, sizeof word);
        sum += word;
    }
    for (size_t i = 0; i < size; i++)
        sum += htons(i % 2 ? next[i] : (uint16_t)(next[i] << 8));
    return sum;
}

uint64_t checksum_pseudo(const uint8_t *ip_header, uint8_t protocol, size_t size)
{
    uint64_t sum = (uint64_t)htonl((uint32_t)size) + htons(protocol);
    return ip_header[0] >> 4 == 4 ? checksum_add(sum, ip_header + 12, 8)
                                  : checksum_add(sum, ip_header + 8, 32);
}

uint16_t checksum_finish(uint64_t sum)
{
    sum = (sum & UINT32_MAX) + (sum >> 32);
    for (int i = 0; i < 3; i++)
        sum = (sum & 0xffff) + (sum >> 16);
    return ntohs((uint16_t)~sum);
}

void checksum_replace(uint8_t *field, uint16_t old_word, uint16_t new_word)
{
    uint16_t sum;
    memcpy(&sum, field, sizeof sum);
    sum = htons(
        checksum_finish((uint64_t)(uint16_t)~sum + htons((uint16_t)~old_word) + htons(new_word)));
    memcpy(field, &sum, sizeof sum);
}
