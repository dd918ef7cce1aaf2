/* The Segment Routing Header (RFC 8754 2), and the outer packet that carries it. */
#pragma once

#include "services/mesh/forward/ipview.h"
#include "services/mesh/forward/types.h"

#define SRH_HOP_LIMIT 255 /* 16 segments may each be several hops long */
#define SRH_TYPE 4
#define SRH_TYPE_AT 2
#define SRH_LEFT_AT 3

/* What wrapping adds to a packet. */
static inline size_t srh_overhead(const struct forward_policy *policy)
{
    return IPVIEW_HEADER6 + 8 + 16 * policy->segment_count;
}

/* H.Encaps (RFC 8986 5.1), into the headroom. `inner` is the view of `packet`. The header is
 * written even for one segment, since it is what tells a relay that the packet is steered. */
void srh_wrap(struct forward_packet *packet, const struct ipview *inner,
              const struct address *source, const struct forward_policy *policy);

/* Segments Left of any routing header, or 0 without one. */
static inline unsigned srh_left(const struct ipview *view)
{
    return view->routing ? view->data[view->routing + SRH_LEFT_AT] : 0;
}

/* For a header of SRH_TYPE with segments left: 0 if it can be followed, else the offset of the
 * field that is wrong. */
size_t srh_check(const struct ipview *view);
/* For a header that passed, and an index below its Segments Left. */
struct bits srh_segment(const struct ipview *view, unsigned index);
/* Makes that segment the packet's destination. */
void srh_advance(uint8_t *packet, const struct ipview *view, unsigned index);
