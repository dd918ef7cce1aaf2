#include "services/mesh/checksum.h"

#include <arpa/inet.h>
#include <string.h>

/* Words are added in the machine's byte order and swapped once at the end (RFC 1071 2B). */
uint64_t checksum_add(uint64_t sum, const void *bytes, size_t size)
{
    const uint8_t *next = bytes;
    uint32_t word;
    for (; size >= sizeof word; next += sizeof word, size -= sizeof word) {
        memcpy(&word, next, sizeof word);
        sum += word;
    }
    word = 0;
    memcpy(&word, next, size);
    return sum + word;
}

uint64_t checksum_pseudo(const uint8_t *ip_header, uint8_t protocol, size_t size)
{
    uint64_t sum = (uint64_t)htonl((uint32_t)size) + htons(protocol);
    return ip_header[0] >> 4 == 4 ? checksum_add(sum, ip_header + 12, 8)
                                  : checksum_add(sum, ip_header + 8, 32);
}

uint16_t checksum_finish(uint64_t sum)
{
    while (sum >> 16)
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
