/* The one DNS exchange (RFC 1035, RFC 3596) by which the host's resolver asks the mesh for the
 * address of NAME.fourwire. It allocates nothing and needs no library, as the resolver loads it
 * into other programs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/base/limits.h"

#define DNS_DOMAIN "fourwire"
#define DNS_PORT 13053 /* UDP, on 127.0.0.1 */
#define DNS_MESSAGE_MAX 512

struct dns_question {
    char node[LIMIT_NAME + 1]; /* what stands before the domain; empty if no node has such a name */
    bool in_domain;
    bool wants_address; /* of IPv6 */
    size_t size;        /* of the message, up to the question's end */
};

/* Whether `host` is in the domain, in any case and with or without the last dot. */
bool dns_in_domain(const char *host);

/* Returns the size of the query, or 0 if DNS cannot hold the name. */
size_t dns_write_query(uint8_t out[DNS_MESSAGE_MAX], uint16_t id, const char *host);
/* False for what deserves no answer. */
bool dns_read_query(const uint8_t *message, size_t size, struct dns_question *out);

/* Turns the query in `message` into its answer, and returns the size. `address` is NULL if there
 * is no such node. */
size_t dns_write_answer(uint8_t message[DNS_MESSAGE_MAX], const struct dns_question *question,
                        const uint8_t address[16]);
/* True only for what dns_write_answer makes of `query` when there is such a node. */
bool dns_read_answer(const uint8_t *query, size_t query_size, const uint8_t *answer, size_t size,
                     uint8_t address[16]);
