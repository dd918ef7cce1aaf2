#include "lib/os/darwin/route_dump.h"

#include <errno.h>
#include <net/route.h>
#include <sys/sysctl.h>

#include "lib/base/memory.h"
#include "lib/os/bsd_route.h"

#define TRIES 4

#define SAME(name) _Static_assert(BSD_##name == (name), #name)
SAME(RTM_VERSION);
SAME(RTM_ADD);
SAME(RTM_DELETE);
SAME(AF_INET);
SAME(AF_LINK);
SAME(AF_INET6);
SAME(RTA_DST);
SAME(RTA_GATEWAY);
SAME(RTA_NETMASK);
SAME(RTF_UP);
SAME(RTF_GATEWAY);
SAME(RTF_HOST);
SAME(RTF_REJECT);
SAME(RTF_LLINFO);
SAME(RTF_STATIC);
SAME(RTF_BLACKHOLE);
SAME(RTF_PROTO1);
SAME(RTF_PROTO2);
SAME(RTF_WASCLONED);
SAME(RTF_IFSCOPE);
_Static_assert(sizeof(struct bsd_route_header) == sizeof(struct rt_msghdr) &&
                   offsetof(struct bsd_route_header, index) ==
                       offsetof(struct rt_msghdr, rtm_index) &&
                   offsetof(struct bsd_route_header, addresses) ==
                       offsetof(struct rt_msghdr, rtm_addrs),
               "the header's layout");

/* The table may grow between the two calls. */
bool route_dump(struct buffer *out)
{
    int name[] = {CTL_NET, PF_ROUTE, 0, AF_UNSPEC, NET_RT_DUMP, 0};
    struct buffer dump = {0};
    size_t size = 0;
    int failure = ENOMEM;
    for (int i = 0; failure == ENOMEM && i < TRIES; i++) {
        bool ok = sysctl(name, COUNT_OF(name), NULL, &size, NULL, 0) == 0;
        size = 2 * size + 1;
        ok = ok && sysctl(name, COUNT_OF(name), buffer_room(&dump, size), &size, NULL, 0) == 0;
        failure = ok ? 0 : errno;
    }
    out->size = 0;
    if (!failure && !bsd_route_decode(dump.data, size, out))
        failure = EPROTO;
    buffer_free(&dump);
    errno = failure;
    return !failure;
}
