/* Queries for names, which any program on the host may send, and what a resolver is told. */
#include <string.h>

#include "proto/dns.h"
#include "tests/fuzz/fuzz.h"

void fuzz_seeds(void)
{
    uint8_t query[DNS_MESSAGE_MAX];
    fuzz_seed(query, dns_write_query(query, 7, "nas.fourwire"));
    fuzz_seed(query, dns_write_query(query, 7, "example.net."));
}

void fuzz_one(const uint8_t *bytes, size_t size, struct arena *arena)
{
    static const uint8_t address[16] = {0xfd, 0xf4, [15] = 1};
    uint8_t message[DNS_MESSAGE_MAX], got[16];
    struct dns_question question;
    size_t written = dns_write_query(message, 0, arena_copy(arena, bytes, size));
    fuzz_assert(!written || dns_read_query(message, written, &question));
    dns_read_answer(message, dns_write_query(message, 7, "nas.fourwire"), bytes, size, got);
    if (!dns_read_query(bytes, size, &question))
        return;
    memcpy(message, bytes, question.size);
    written = dns_write_answer(message, &question, address);
    fuzz_assert(dns_read_answer(bytes, size, message, written, got) ==
                (question.in_domain && question.wants_address));
}
