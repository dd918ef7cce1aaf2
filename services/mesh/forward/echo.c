#include "services/mesh/forward/echo.h"

#include <string.h>

/* The mark, a token, and room for the prefix of the node that reports an error. */
#define DATA_SIZE 24
#define MARK 0x66777072f4e1d201u /* "fwpr", three arbitrary bytes, and the version */

size_t echo_write(uint8_t out[ICMP_SIZE_MAX], const struct address *from, const struct address *to,
                  uint8_t hop_limit, uint64_t token)
{
    uint8_t data[DATA_SIZE] = {0};
    wire_put64(data, MARK);
    wire_put64(data + 8, token);
    struct icmp_message request = {ICMP_KIND_REQUEST, (uint32_t)token,
                                   cursor_over(data, sizeof data)};
    return icmp_write(out, from, to, hop_limit, &request);
}

static bool read_data(struct cursor data, struct echo_answer *answer)
{
    bool marked = cursor_number(&data, 8) == MARK;
    answer->token = cursor_number(&data, 8);
    answer->node = cursor_number(&data, 8);
    return marked && !data.failed;
}

static bool read_request(const struct ipview *view, struct echo_answer *answer)
{
    struct icmp_message message = icmp_read(view);
    return message.kind == ICMP_KIND_REQUEST && read_data(message.body, answer);
}

bool echo_read_answer(const struct ipview *view, struct echo_answer *answer)
{
    struct icmp_message message = icmp_read(view);
    *answer = (struct echo_answer){.kind = message.kind};
    if (message.kind == ICMP_KIND_REPLY)
        return read_data(message.body, answer);
    struct ipview quoted, inner;
    if (message.kind < ICMP_KIND_NO_ROUTE ||
        !ipview_read_quoted(&quoted, message.body.next, message.body.left))
        return false;
    answer->wrapped = ipview_read_inner(&inner, &quoted, true);
    return read_request(answer->wrapped ? &inner : &quoted, answer);
}

bool echo_sign(const struct ipview *view, uint64_t node, uint8_t out[ICMP_SIZE_MAX])
{
    struct echo_answer ignored;
    if (view->size > ICMP_SIZE_MAX || !read_request(view, &ignored))
        return false;
    memcpy(out, view->data, view->size);
    wire_put64(out + (icmp_read(view).body.next - view->data) + 16, node);
    return true;
}
