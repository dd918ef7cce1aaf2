#include "services/mesh/forward/ipview.h"

#define EXTENSIONS_MAX 8
#define OPTION_PAD1 0
#define OPTION_ACTION 0xc0 /* 0 if a node that does not know the option may skip it */

static bool is_extension(uint8_t protocol)
{
    return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING ||
           protocol == IPPROTO_FRAGMENT || protocol == IPPROTO_DSTOPTS;
}

/* Steps over one extension header (RFC 8200 4). */
static bool read_extension(struct ipview *view)
{
    struct cursor cursor = ipview_payload(view);
    const uint8_t *header = cursor_take(&cursor, 8);
    if (!header)
        return false;
    if (view->protocol == IPPROTO_FRAGMENT) {
        if (view->fragment)
            return false;
        view->fragment = view->payload;
        view->partial = be_get16(header + 2) & 0xfff9;
        view->continuation = be_get16(header + 2) & 0xfff8;
    } else if (!cursor_take(&cursor, header[1] * 8u)) {
        return false;
    } else if (view->protocol == IPPROTO_ROUTING) {
        if (view->routing || view->fragment)
            return false;
        view->routing = view->payload;
    }
    view->has_options |= view->protocol == IPPROTO_DSTOPTS;
    view->protocol = header[0];
    view->payload = view->size - cursor.left;
    return true;
}

static void read_ipv6(struct ipview *view, const uint8_t *header)
{
    view->from = bits_read(header + 8, true);
    view->to = bits_read(header + 24, true);
    view->traffic_class = (uint8_t)(be_get16(header) >> 4);
    view->protocol = header[6];
    view->hop_limit = header[7];
    view->dont_fragment = true;
    /* A router need not understand the chain, so a bad one hides the payload and no more. */
    for (unsigned count = 0; is_extension(view->protocol) && !view->continuation; count++) {
        if (count == EXTENSIONS_MAX || !read_extension(view))
            view->protocol = IPVIEW_UNKNOWN;
    }
}

/* The header checksum is left to the receiver: ESP has vouched for the bytes, and changes here mend
 * the checksum rather than replace it. */
static void read_ipv4(struct ipview *view, const uint8_t *header)
{
    uint16_t fragment = be_get16(header + 6);
    view->from = bits_read(header + 12, false);
    view->to = bits_read(header + 16, false);
    view->traffic_class = header[1];
    view->hop_limit = header[8];
    view->protocol = header[9];
    view->dont_fragment = fragment & 0x4000;
    view->partial = fragment & 0x3fff;
    view->continuation = fragment & 0x1fff;
}

static bool read_any(struct ipview *view, const uint8_t *data, size_t size, bool quoted)
{
    struct cursor cursor = cursor_over(data, size);
    const uint8_t *header = cursor_take(&cursor, IPVIEW_HEADER4);
    if (!header || (header[0] >> 4 != 4 && header[0] >> 4 != 6))
        return false;
    bool ipv6 = header[0] >> 4 == 6;
    size_t header_size = ipv6 ? IPVIEW_HEADER6 : (header[0] & 15u) * 4;
    size_t claimed = ipv6 ? IPVIEW_HEADER6 + be_get16(header + 4) : be_get16(header + 2);
    if (header_size < IPVIEW_HEADER4 || !cursor_take(&cursor, header_size - IPVIEW_HEADER4) ||
        claimed < header_size || (claimed > size && !quoted))
        return false;
    *view = (struct ipview){.data = data,
                            .size = claimed < size ? claimed : size,
                            .ipv6 = ipv6,
                            .payload = header_size};
    if (ipv6)
        read_ipv6(view, header);
    else
        read_ipv4(view, header);
    return true;
}

bool ipview_read(struct ipview *view, const uint8_t *data, size_t size)
{
    return read_any(view, data, size, false);
}

bool ipview_read_quoted(struct ipview *view, const uint8_t *data, size_t size)
{
    return read_any(view, data, size, true);
}

/* None is known here but padding (RFC 8200 4.2). */
static const uint8_t *bad_option_in(struct cursor options)
{
    while (options.left) {
        const uint8_t *type = cursor_take(&options, 1);
        if (*type != OPTION_PAD1)
            cursor_take(&options, cursor_number(&options, 1));
        if (*type & OPTION_ACTION || options.failed)
            return type;
    }
    return NULL;
}

size_t ipview_bad_option(const struct ipview *view, size_t end)
{
    uint8_t protocol = view->data[6];
    for (size_t at = IPVIEW_HEADER6, size; at < end; at += size) {
        const uint8_t *header = view->data + at;
        size = protocol == IPPROTO_FRAGMENT ? IPVIEW_FRAGMENT_HEADER : 8 + header[1] * 8u;
        const uint8_t *bad =
            protocol == IPPROTO_DSTOPTS ? bad_option_in(cursor_over(header + 2, size - 2)) : NULL;
        if (bad)
            return (size_t)(bad - view->data);
        protocol = header[0];
    }
    return 0;
}

bool ipview_read_inner(struct ipview *inner, const struct ipview *outer, bool quoted)
{
    struct cursor payload = ipview_payload(outer);
    return !outer->continuation && read_any(inner, payload.next, payload.left, quoted) &&
           outer->protocol == (inner->ipv6 ? IPPROTO_IPV6 : IPPROTO_IPIP);
}
