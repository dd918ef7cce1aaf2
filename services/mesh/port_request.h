/* Asks the default router to forward a UDP port, by PCP, NAT-PMP or UPnP. These calls block for
 * some seconds at most, and talk to nobody but that router. */
#pragma once

#include "lib/base/error.h"
#include "services/mesh/nat/pcp.h"

#define PORT_REQUEST_LIFETIME 600 /* seconds */

struct port_request {
    uint16_t port;
    uint8_t nonce[PCP_NONCE_SIZE];
    int cancel_fd; /* readable to cut a wait short; or -1 */

    /* What the last call got. */
    const char *protocol; /* NULL if there is no mapping */
    struct address router, inside;
    struct nat_endpoint outside;
    uint32_t lifetime;
    char control_url[256], service[128]; /* of UPnP */
};

/* Makes the mapping, or renews it. */
bool port_request_map(struct port_request *request, struct error *error);
/* Gives back the mapping, if there is one. */
void port_request_release(struct port_request *request);
