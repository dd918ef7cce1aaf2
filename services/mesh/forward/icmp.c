#include "services/mesh/forward/icmp.h"

#include <string.h>

#include "lib/base/memory.h"
#include "services/mesh/common/checksum.h"
#include "services/mesh/forward/ipedit.h"

#define HEADER 8
#define ERROR_SIZE_MAX4 576 /* RFC 1812 4.3.2.3 */
#define REPLY_HOP_LIMIT 64

/* By kind, and then IPv4 before IPv6. */
static const struct {
    uint8_t type, code;
} numbers[][2] = {
    [ICMP_KIND_REQUEST] = {{8, 0}, {128, 0}},    [ICMP_KIND_REPLY] = {{0, 0}, {129, 0}},
    [ICMP_KIND_NO_ROUTE] = {{3, 0}, {1, 0}},     [ICMP_KIND_PROHIBITED] = {{3, 13}, {1, 1}},
    [ICMP_KIND_TOO_BIG] = {{3, 4}, {2, 0}},      [ICMP_KIND_EXPIRED] = {{11, 0}, {3, 0}},
    [ICMP_KIND_BAD_FIELD] = {{12, 0}, {4, 0}},   [ICMP_KIND_BAD_OPTION] = {{12, 0}, {4, 2}},
    [ICMP_KIND_BAD_PAYLOAD] = {{12, 0}, {4, 4}},
};

/* An unknown code counts as the first kind of its type. */
static enum icmp_kind kind_of(uint8_t type, uint8_t code, bool ipv6)
{
    enum icmp_kind kind = ICMP_KIND_OTHER;
    for (unsigned i = ICMP_KIND_REQUEST; i < COUNT_OF(numbers); i++) {
        if (numbers[i][ipv6].type != type)
            continue;
        if (numbers[i][ipv6].code == code)
            return i;
        if (kind == ICMP_KIND_OTHER)
            kind = i;
    }
    return kind;
}

struct icmp_message icmp_read(const struct ipview *view)
{
    struct cursor cursor = ipview_payload(view);
    const uint8_t *header = ipview_is_icmp(view) ? cursor_take(&cursor, HEADER) : NULL;
    if (!header)
        return (struct icmp_message){.kind = ICMP_KIND_OTHER};
    return (struct icmp_message){kind_of(header[0], header[1], view->ipv6), be_get32(header + 4),
                                 cursor};
}

static uint16_t checksum_of(const uint8_t *packet, size_t at, size_t size)
{
    uint64_t sum = packet[0] >> 4 == 6 ? checksum_pseudo(packet, IPPROTO_ICMPV6, size) : 0;
    return checksum_finish(checksum_add(sum, packet + at, size));
}

bool icmp_checksum_holds(const struct ipview *view)
{
    return !view->partial && !checksum_of(view->data, view->payload, view->size - view->payload);
}

bool icmp_may_answer(const struct ipview *view, enum icmp_kind error)
{
    if (view->protocol == IPVIEW_UNKNOWN)
        return false;
    /* IPv6 owes these two for any fragment (RFC 4443 3.2, 3.3), unless it may be of an error. */
    if (view->continuation)
        return view->ipv6 && view->protocol != IPPROTO_ICMPV6 &&
               (error == ICMP_KIND_TOO_BIG || error == ICMP_KIND_EXPIRED);
    if (!ipview_is_icmp(view))
        return true;
    struct cursor cursor = ipview_payload(view);
    uint64_t type = cursor_number(&cursor, 1);
    if (cursor.failed)
        return false;
    if (view->ipv6)
        return type >= 128 && type != 137; /* neither an error nor a redirect */
    return type == 0 || type == 8 || (type >= 13 && type <= 18); /* the queries */
}

size_t icmp_write(uint8_t out[ICMP_SIZE_MAX], const struct address *from, const struct address *to,
                  uint8_t hop_limit, const struct icmp_message *message)
{
    bool ipv6 = to->family == AF_INET6;
    size_t at = ipv6 ? IPVIEW_HEADER6 : IPVIEW_HEADER4;
    size_t most = ipv6 || message->kind < ICMP_KIND_NO_ROUTE ? ICMP_SIZE_MAX : ERROR_SIZE_MAX4;
    size_t size = HEADER + message->body.left;
    if (size > most - at)
        size = most - at;
    ipedit_header(out, from, to, ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP, hop_limit, size);
    out[at] = numbers[message->kind][ipv6].type;
    out[at + 1] = numbers[message->kind][ipv6].code;
    be_put16(out + at + 2, 0);
    be_put32(out + at + 4, message->value);
    memcpy(out + at + HEADER, message->body.next, size - HEADER);
    be_put16(out + at + 2, checksum_of(out, at, size));
    return at + size;
}

void icmp_reflect6(uint8_t *packet, const struct ipview *view)
{
    struct address from = bits_address(view->to, true), to = bits_address(view->from, true);
    size_t size = view->size - view->payload;
    uint8_t *icmp = memmove(packet + IPVIEW_HEADER6, packet + view->payload, size);
    ipedit_header(packet, &from, &to, IPPROTO_ICMPV6, REPLY_HOP_LIMIT, size);
    be_put32(icmp, (uint32_t)numbers[ICMP_KIND_REPLY][true].type << 24);
    be_put16(icmp + 2, checksum_of(packet, IPVIEW_HEADER6, size));
}

/* The mark, a token, and room for the prefix of the node that reports an error. */
#define PROBE_DATA_SIZE 24
#define PROBE_MARK 0x66777072f4e1d201u /* "fwpr", three arbitrary bytes, and the version */

size_t icmp_write_probe(uint8_t out[ICMP_SIZE_MAX], const struct address *from,
                        const struct address *to, uint8_t hop_limit, uint64_t token)
{
    uint8_t data[PROBE_DATA_SIZE] = {0};
    be_put64(data, PROBE_MARK);
    be_put64(data + 8, token);
    struct icmp_message request = {ICMP_KIND_REQUEST, (uint32_t)token,
                                   cursor_over(data, sizeof data)};
    return icmp_write(out, from, to, hop_limit, &request);
}

static bool read_data(struct cursor data, struct icmp_probe_answer *answer)
{
    bool marked = cursor_number(&data, 8) == PROBE_MARK;
    answer->token = cursor_number(&data, 8);
    answer->node = cursor_number(&data, 8);
    return marked && !data.failed;
}

static bool read_request(const struct ipview *view, struct icmp_probe_answer *answer)
{
    struct icmp_message message = icmp_read(view);
    return message.kind == ICMP_KIND_REQUEST && read_data(message.body, answer);
}

bool icmp_read_probe_answer(const struct ipview *view, struct icmp_probe_answer *answer)
{
    struct icmp_message message = icmp_read(view);
    *answer = (struct icmp_probe_answer){.kind = message.kind};
    if (message.kind == ICMP_KIND_REPLY)
        return read_data(message.body, answer);
    struct ipview quoted, inner;
    if (message.kind < ICMP_KIND_NO_ROUTE ||
        !ipview_read_quoted(&quoted, message.body.next, message.body.left))
        return false;
    answer->wrapped = ipview_read_inner(&inner, &quoted, true);
    return read_request(answer->wrapped ? &inner : &quoted, answer);
}

bool icmp_sign_probe(const struct ipview *view, uint64_t node, uint8_t out[ICMP_SIZE_MAX])
{
    struct icmp_probe_answer ignored;
    if (view->size > ICMP_SIZE_MAX || !read_request(view, &ignored))
        return false;
    memcpy(out, view->data, view->size);
    be_put64(out + (icmp_read(view).body.next - view->data) + 16, node);
    return true;
}
