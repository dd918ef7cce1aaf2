/* The MAP request of the Port Control Protocol (RFC 6887) for a UDP port on IPv4, and its answer.
 */
#pragma once

#include "lib/base/cursor.h"
#include "services/mesh/nat/types.h"

#define PCP_PORT 5351
#define PCP_MAP_SIZE 60
#define PCP_SIZE_MAX 1100
#define PCP_NONCE_SIZE 12
#define PCP_UNSUPPORTED_VERSION 1

struct pcp_request {
    uint8_t nonce[PCP_NONCE_SIZE];
    struct nat_endpoint inside;
    uint16_t wanted_port;
    uint32_t lifetime; /* seconds; 0 deletes the mapping */
};

struct pcp_answer {
    unsigned result; /* 0 for success; the rest is set only then */
    uint32_t lifetime;
    struct nat_endpoint outside;
};

void pcp_write(const struct pcp_request *request, uint8_t out[PCP_MAP_SIZE]);
/* False unless it answers this request. */
bool pcp_read(struct cursor bytes, const struct pcp_request *request, struct pcp_answer *out);
