#include "lib/os/bsd_route.h"

#include <string.h>

#include "lib/base/cursor.h"

#define MARK (BSD_RTF_PROTO1 | BSD_RTF_PROTO2) /* `netstat -rn` shows it as 12 */
#define SOCKADDR_MAX 256

/* Each socket address starts with its length and its family, and is padded to four bytes. */
static size_t address_offset(int family)
{
    return family == AF_INET ? 4 : 8;
}

static void add_address(struct buffer *out, const struct address *address)
{
    bool ipv4 = address->family == AF_INET;
    uint8_t bytes[28] = {ipv4 ? 16 : 28, ipv4 ? BSD_AF_INET : BSD_AF_INET6};
    memcpy(bytes + address_offset(address->family), address->bytes, address_size(address));
    buffer_add(out, bytes, bytes[0]);
}

static void add_interface(struct buffer *out, unsigned index)
{
    uint8_t bytes[20] = {sizeof bytes, BSD_AF_LINK};
    memcpy(bytes + 2, &(uint16_t){(uint16_t)index}, sizeof(uint16_t));
    buffer_add(out, bytes, sizeof bytes);
}

/* A reject route goes by the loopback interface, so it outlives the TUN. It names a gateway there
 * because one without would also catch packets that are scoped to another interface. */
void bsd_route_encode(const struct bsd_route_change *change, unsigned tun, struct buffer *out)
{
    const struct subnet *to = &change->to;
    bool host = !change->reject && bsd_route_is_full(to);
    struct bsd_route_header header = {
        .version = BSD_RTM_VERSION,
        .type = change->add ? BSD_RTM_ADD : BSD_RTM_DELETE,
        .flags = BSD_RTF_UP | BSD_RTF_STATIC | MARK | (host ? BSD_RTF_HOST : 0) |
                 (change->reject ? BSD_RTF_GATEWAY | BSD_RTF_REJECT : 0),
        .addresses = BSD_RTA_DST | BSD_RTA_GATEWAY | (host ? 0 : BSD_RTA_NETMASK)};
    size_t start = out->size;
    buffer_add(out, &header, sizeof header);
    add_address(out, &to->address);
    if (!change->reject)
        add_interface(out, tun);
    else if (to->address.family == AF_INET)
        add_address(out, &(struct address){AF_INET, {127, 0, 0, 1}});
    else
        add_address(out, &(struct address){AF_INET6, {[15] = 1}});
    struct address mask = {.family = to->address.family};
    for (unsigned bit = 0; bit < to->prefix; bit++)
        mask.bytes[bit / 8] |= 0x80 >> bit % 8;
    if (!host)
        add_address(out, &mask);
    header.length = (uint16_t)(out->size - start);
    memcpy(out->data + start, &header, sizeof header);
}

/* The kernel cuts a mask short after its last set bit, down to a length of zero. */
static void take_address(struct cursor *body, uint8_t out[SOCKADDR_MAX])
{
    size_t length = body->left ? *body->next : 0;
    cursor_copy(body, out, length);
    cursor_take(body, length ? -length % 4 : 4);
}

static enum bsd_route_kind kind_of(uint32_t flags)
{
    if ((flags & (MARK | BSD_RTF_IFSCOPE)) == MARK)
        return flags & BSD_RTF_REJECT ? BSD_ROUTE_REJECT : BSD_ROUTE_TUN;
    bool forwarded = flags & BSD_RTF_GATEWAY && !(flags & (BSD_RTF_REJECT | BSD_RTF_BLACKHOLE));
    return forwarded ? BSD_ROUTE_GATEWAY : BSD_ROUTE_LINK;
}

static void take_route(const struct bsd_route_header *header, struct cursor body,
                       struct buffer *out)
{
    uint8_t parts[3][SOCKADDR_MAX] = {{0}};
    for (size_t i = 0; i < 3; i++) {
        if (header->addresses >> i & 1)
            take_address(&body, parts[i]);
    }
    const uint8_t *to = parts[0], *mask = parts[2];
    if (body.failed || (to[1] != BSD_AF_INET && to[1] != BSD_AF_INET6) ||
        header->flags & (BSD_RTF_LLINFO | BSD_RTF_WASCLONED))
        return;
    struct bsd_route route = {.to.address.family = to[1] == BSD_AF_INET ? AF_INET : AF_INET6,
                              .kind = kind_of(header->flags),
                              .index = header->index,
                              .host = header->flags & BSD_RTF_HOST,
                              .scoped = header->flags & BSD_RTF_IFSCOPE};
    size_t offset = address_offset(route.to.address.family);
    for (; !bsd_route_is_full(&route.to); route.to.prefix++) {
        unsigned byte = route.to.prefix / 8, bit = 0x80U >> route.to.prefix % 8;
        if (!route.host && !(mask[offset + byte] & bit))
            break;
        route.to.address.bytes[byte] |= to[offset + byte] & bit;
    }
    buffer_add(out, &route, sizeof route);
}

bool bsd_route_decode(const void *dump, size_t size, struct buffer *out)
{
    for (struct cursor rest = cursor_over(dump, size); rest.left;) {
        struct bsd_route_header header;
        cursor_copy(&rest, &header, sizeof header);
        if (rest.failed || header.version != BSD_RTM_VERSION || header.length < sizeof header)
            return false;
        const uint8_t *body = cursor_take(&rest, header.length - sizeof header);
        if (!body)
            return false;
        take_route(&header, cursor_over(body, header.length - sizeof header), out);
    }
    return true;
}
