/* What the utun needs of <sys/sys_domain.h> and <netinet6/in6_var.h>, which not every compiler's
 * copy of the system's headers has. */
#pragma once

#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#define UTUN_PROTOCOL 2                                       /* SYSPROTO_CONTROL */
#define UTUN_ADDRESS_TYPE 2                                   /* AF_SYS_CONTROL */
#define UTUN_NO_DAD 0x20                                      /* IN6_IFF_NODAD */
#define UTUN_ADD_IPV6 _IOW('i', 26, struct utun_ipv6_request) /* SIOCAIFADDR_IN6 */

/* struct in6_aliasreq. */
struct utun_ipv6_request {
    char name[IFNAMSIZ];
    struct sockaddr_in6 address, peer, mask;
    int flags;
    time_t expires, preferred_until;
    uint32_t valid_for, preferred_for;
};
_Static_assert(UTUN_ADD_IPV6 == 0x8080691a, "the request's size is part of its number");
