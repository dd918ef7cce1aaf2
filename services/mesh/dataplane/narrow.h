/* The packets that two nodes exchange inside a tunnel for the sake of a narrow path. All are IPv6
 * from fe80:: to ff02::1. No I/O.
 *
 * A probe or its answer has no next header, so any other receiver ignores it (RFC 8200 4.7). A
 * piece is a fragment of an outer packet that holds one too large for the path (RFC 2473 7), since
 * IPv6 may not be asked to go below 1,280 bytes. */
#pragma once

#include <string.h>

#include "services/mesh/dataplane/esp.h"
#include "services/mesh/forward/fragment.h"

#define NARROW_PROBE_MIN (IPVIEW_HEADER6 + 8)
#define NARROW_PIECES_MAX 4 /* of TUNNEL_MTU on PMTU_MIN */

struct narrow_probe {
    bool is_answer;
    uint16_t size; /* of the probe */
    uint32_t round;
};

/* Returns the size: a probe's own, or NARROW_PROBE_MIN for an answer. */
size_t narrow_write_probe(const struct narrow_probe *probe, uint8_t out[TUNNEL_MTU]);
bool narrow_read_probe(const uint8_t *packet, size_t size, struct narrow_probe *out);

/* All have one size, so that they leave in one UDP batch. The last is padded (RFC 4303 2.7). */
struct narrow_pieces {
    size_t count, size;
    uint8_t bytes[NARROW_PIECES_MAX][TUNNEL_MTU + ESP_TRAILER_MAX];
};

/* `size` is above `mtu` and TUNNEL_MTU at most, and `mtu` is PMTU_MIN or more. */
void narrow_split(const uint8_t *packet, size_t size, size_t mtu, uint32_t id,
                  struct narrow_pieces *out);

/* For a packet that has been through ipview_read. */
static inline bool narrow_is_piece(const uint8_t *packet)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it loses track of what was opened */
    return packet[0] >> 4 == 6 && packet[6] == IPPROTO_FRAGMENT &&
           !memcmp(packet + 8, (const uint8_t[16]){0xfe, 0x80}, 16);
}

/* Adds a piece that came through that tunnel. With the last, `out` holds an IP packet. The caller
 * locks `reassembly`. */
struct reassembly_result narrow_join(struct reassembly *reassembly, unsigned tunnel,
                                     const uint8_t *piece, size_t size, int64_t now_ms,
                                     uint8_t out[TUNNEL_MTU]);
