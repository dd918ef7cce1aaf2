#include "services/discovery/beacon.h"

#include <string.h>

#include "lib/base/cursor.h"
#include "proto/card.h"
#include "proto/packed.h"

static const uint8_t magic[] = {'4', 'w', 'i', 'r'};

void beacon_encode(const struct msg_beacon *beacon, struct buffer *out)
{
    buffer_add(out, magic, sizeof magic);
    packed_encode(schema_beacon(), beacon, out);
}

bool beacon_decode(struct blob bytes, struct msg_beacon *out, struct arena *arena)
{
    struct cursor cursor = cursor_over(bytes.data, bytes.size);
    const uint8_t *start = cursor_take(&cursor, sizeof magic);
    struct error dropped;
    return start && memcmp(start, magic, sizeof magic) == 0 && bytes.size <= BEACON_BYTES_MAX &&
           packed_decode(schema_beacon(), (struct blob){cursor.next, cursor.left}, out, arena,
                         &dropped) &&
           out->version == BEACON_VERSION && card_is_fingerprint(out->tls_sha256) && out->port;
}
