#include "services/mesh/dataplane/burst.h"

#include "services/mesh/common/checksum.h"
#include "services/mesh/forward/ipview.h"

_Static_assert(sizeof(struct burst_header) == 10, "the kernel's struct virtio_net_hdr");

void burst_set_size(uint8_t *packet, size_t size)
{
    if (packet[0] >> 4 == 6) {
        wire_put16(packet + 4, (uint16_t)(size - IPVIEW_HEADER6));
        return;
    }
    checksum_replace(packet + 10, wire_get16(packet + 2), (uint16_t)size);
    wire_put16(packet + 2, (uint16_t)size);
}
