#include "services/mesh/nat/pcp.h"

#include <netinet/in.h>
#include <string.h>

#define VERSION 2
#define OPCODE_MAP 1
#define RESPONSE 0x80

static const uint8_t ipv4_prefix[12] = {[10] = 0xff, 0xff};

static void put(uint8_t *at, uint32_t value, size_t size)
{
    while (size--)
        *at++ = (uint8_t)(value >> 8 * size);
}

/* RFC 6887 7.1 and 11.1. The outside address is left to the server. */
void pcp_write(const struct pcp_request *request, uint8_t out[PCP_MAP_SIZE])
{
    memset(out, 0, PCP_MAP_SIZE);
    out[0] = VERSION;
    out[1] = OPCODE_MAP;
    put(out + 4, request->lifetime, 4);
    memcpy(out + 8, ipv4_prefix, sizeof ipv4_prefix);
    memcpy(out + 20, request->inside.address.bytes, 4);
    memcpy(out + 24, request->nonce, sizeof request->nonce);
    out[36] = IPPROTO_UDP;
    put(out + 40, request->inside.port, 2);
    put(out + 42, request->wanted_port, 2);
    memcpy(out + 44, ipv4_prefix, sizeof ipv4_prefix);
}

/* RFC 6887 7.2 and 11.4. A server of NAT-PMP answers in its own version (9). */
bool pcp_read(struct cursor bytes, const struct pcp_request *request, struct pcp_answer *out)
{
    uint8_t nonce[PCP_NONCE_SIZE], prefix[sizeof ipv4_prefix];
    uint64_t version = cursor_number(&bytes, 1), opcode = cursor_number(&bytes, 1);
    cursor_take(&bytes, 1);
    *out = (struct pcp_answer){.result = (unsigned)cursor_number(&bytes, 1)};
    if (!bytes.failed && opcode & RESPONSE && out->result == PCP_UNSUPPORTED_VERSION)
        return true;
    out->lifetime = (uint32_t)cursor_number(&bytes, 4);
    cursor_take(&bytes, 16); /* the epoch, and reserved bytes */
    cursor_copy(&bytes, nonce, sizeof nonce);
    uint64_t protocol = cursor_number(&bytes, 1);
    cursor_take(&bytes, 3);
    uint64_t inside_port = cursor_number(&bytes, 2);
    out->outside = (struct nat_endpoint){{.family = AF_INET}, (uint16_t)cursor_number(&bytes, 2)};
    cursor_copy(&bytes, prefix, sizeof prefix);
    cursor_copy(&bytes, out->outside.address.bytes, 4);
    if (bytes.failed || bytes.left % 4 || version != VERSION || opcode != (RESPONSE | OPCODE_MAP) ||
        memcmp(nonce, request->nonce, sizeof nonce) != 0 || protocol != IPPROTO_UDP ||
        inside_port != request->inside.port)
        return false;
    return out->result || !request->lifetime ||
           (out->outside.port && memcmp(prefix, ipv4_prefix, sizeof prefix) == 0);
}
