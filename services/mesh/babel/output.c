#include "services/mesh/babel/output.h"

static void transmit(struct babel *babel, unsigned tunnel, struct tlv_writer *writer,
                     const struct address *to)
{
    size_t size = tlv_write_finish(writer, &babel->link_local, to);
    babel->hooks.send(babel->hooks.context, tunnel, writer->packet, size);
}

void output_multicast(struct babel *babel, const struct neighbour *neighbour,
                      struct tlv_writer *writer)
{
    transmit(babel, neighbour->tunnel, writer, &TLV_GROUP);
}

void output_flush(struct babel *babel, struct neighbour *neighbour)
{
    if (neighbour->unicast.size)
        transmit(babel, neighbour->tunnel, &neighbour->unicast, &neighbour->address);
}

void output_unicast(struct babel *babel, struct neighbour *neighbour, const struct tlv *tlv)
{
    if (!tlv_write_has_room(&neighbour->unicast))
        output_flush(babel, neighbour);
    tlv_write(&neighbour->unicast, tlv);
}
