#include "proto/dns.h"

#include <string.h>
#include <strings.h>

#define HEADER_SIZE 12
#define LABEL_MAX 63
#define NAME_MAX_BYTES 255
#define SUFFIX "." DNS_DOMAIN

enum {
    FLAG_RESPONSE = 0x80,
    FLAG_OPCODE = 0x78,
    FLAG_AUTHORITY = 0x04,
    FLAG_RECURSE = 0x01
};
enum {
    CODE_NO_SUCH_NAME = 3,
    CODE_REFUSED = 5
};

static const uint8_t aaaa_in[] = {0, 28, 0, 1};
/* The question's name, AAAA, IN, good for 5 s, 16 bytes. */
static const uint8_t record_head[] = {0xc0, HEADER_SIZE, 0, 28, 0, 1, 0, 0, 0, 5, 0, 16};

static size_t without_last_dot(const char *host)
{
    size_t length = strlen(host);
    return length - (length && host[length - 1] == '.');
}

bool dns_in_domain(const char *host)
{
    size_t length = without_last_dot(host), suffix = strlen(SUFFIX);
    return length > suffix && strncasecmp(host + length - suffix, SUFFIX, suffix) == 0;
}

size_t dns_write_query(uint8_t out[DNS_MESSAGE_MAX], uint16_t id, const char *host)
{
    const uint8_t header[HEADER_SIZE] = {id >> 8, id & 0xff, [5] = 1};
    size_t length = without_last_dot(host), size = sizeof header;
    if (length + 2 > NAME_MAX_BYTES)
        return 0;
    memcpy(out, header, sizeof header);
    for (size_t at = 0, label; at <= length; at += label + 1) {
        label = strcspn(host + at, ".");
        if (!label || label > LABEL_MAX)
            return 0;
        out[size] = (uint8_t)label;
        memcpy(out + size + 1, host + at, label);
        size += 1 + label;
    }
    out[size++] = 0;
    memcpy(out + size, aaaa_in, sizeof aaaa_in);
    return size + sizeof aaaa_in;
}

bool dns_read_query(const uint8_t *message, size_t size, struct dns_question *out)
{
    char host[NAME_MAX_BYTES + 1] = "";
    size_t at = HEADER_SIZE, length = 0;
    if (size <= at || message[2] & (FLAG_RESPONSE | FLAG_OPCODE) || message[4] || message[5] != 1)
        return false;
    for (size_t label; (label = message[at++]); at += label) {
        if (label > LABEL_MAX || at + label >= size || length + label + 2 > NAME_MAX_BYTES ||
            memchr(message + at, 0, label))
            return false;
        memcpy(host + length, message + at, label);
        length += label;
        host[length++] = '.';
    }
    if (size - at < sizeof aaaa_in)
        return false;
    *out =
        (struct dns_question){.in_domain = dns_in_domain(host),
                              .wants_address = memcmp(message + at, aaaa_in, sizeof aaaa_in) == 0,
                              .size = at + sizeof aaaa_in};
    if (out->in_domain && length - strlen(SUFFIX ".") <= LIMIT_NAME)
        memcpy(out->node, host, length - strlen(SUFFIX "."));
    return true;
}

size_t dns_write_answer(uint8_t message[DNS_MESSAGE_MAX], const struct dns_question *question,
                        const uint8_t address[16])
{
    message[2] = FLAG_RESPONSE | FLAG_AUTHORITY | (message[2] & FLAG_RECURSE);
    message[3] = !question->in_domain ? CODE_REFUSED : address ? 0 : CODE_NO_SUCH_NAME;
    memset(message + 6, 0, HEADER_SIZE - 6);
    if (message[3] || !question->wants_address)
        return question->size;
    message[7] = 1;
    memcpy(message + question->size, record_head, sizeof record_head);
    memcpy(message + question->size + sizeof record_head, address, 16);
    return question->size + sizeof record_head + 16;
}

bool dns_read_answer(const uint8_t *query, size_t query_size, const uint8_t *answer, size_t size,
                     uint8_t address[16])
{
    uint8_t expected[DNS_MESSAGE_MAX];
    struct dns_question question;
    if (size < 16 || !dns_read_query(query, query_size, &question) || !question.in_domain ||
        !question.wants_address)
        return false;
    memcpy(address, answer + size - 16, 16);
    memcpy(expected, query, question.size);
    return dns_write_answer(expected, &question, address) == size &&
           memcmp(expected, answer, size) == 0;
}
