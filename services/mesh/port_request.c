#include "services/mesh/port_request.h"

#include <miniupnpc/miniupnpc.h>
#include <miniupnpc/upnpcommands.h>
#include <miniupnpc/upnperrors.h>
#include <natpmp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/random.h"
#include "lib/os/socket.h"

#define TRIES 3
#define FIRST_WAIT_MS 250 /* doubled for each try */
#define DISCOVERY_MS 1000
#define DISCOVERY_HOPS 2
#define UPNP_PORT_TAKEN 718
#define UPNP_ONLY_PERMANENT 725

/* Sets `outside` and `lifetime`, or with a lifetime of 0 gives the mapping back. A refusal has the
 * cause CAUSE_PERMISSION. */
typedef bool protocol_fn(struct port_request *request, uint32_t lifetime, struct error *error);

static bool is_cancelled(const struct port_request *request)
{
    return poll(&(struct pollfd){request->cancel_fd, .events = POLLIN}, 1, 0) > 0;
}

static bool wait_readable(const struct port_request *request, int fd, int64_t until)
{
    struct pollfd fds[] = {{fd, .events = POLLIN}, {request->cancel_fd, .events = POLLIN}};
    int64_t left = until - clock_ms();
    return left > 0 && poll(fds, COUNT_OF(fds), (int)left) > 0 && !fds[1].revents;
}

static uint16_t wanted_port(const struct port_request *request)
{
    return request->outside.port ? request->outside.port : request->port;
}

static int connect_to_router(const struct port_request *request)
{
    struct sockaddr_storage to;
    socklen_t size = address_to_socket(&request->router, PCP_PORT, 0, &to);
    int fd = socket_open(AF_INET, SOCK_DGRAM);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&to, size) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool exchange_pcp(const struct port_request *request, int fd, const struct pcp_request *map,
                         struct pcp_answer *answer)
{
    uint8_t question[PCP_MAP_SIZE], bytes[PCP_SIZE_MAX];
    pcp_write(map, question);
    for (int try = 0; try < (map->lifetime ? TRIES : 1); try++) {
        int64_t until = clock_ms() + (FIRST_WAIT_MS << try);
        if (send(fd, question, sizeof question, 0) < 0)
            return false;
        while (wait_readable(request, fd, until)) {
            ssize_t size = recv(fd, bytes, sizeof bytes, 0);
            if (size < 0)
                return false;
            if (pcp_read(cursor_over(bytes, (size_t)size), map, answer))
                return true;
        }
    }
    return false;
}

static bool ask_pcp(struct port_request *request, uint32_t lifetime, struct error *error)
{
    struct pcp_request map = {.inside = {request->inside, request->port},
                              .wanted_port = lifetime ? wanted_port(request) : 0,
                              .lifetime = lifetime};
    struct pcp_answer answer;
    memcpy(map.nonce, request->nonce, sizeof map.nonce);
    int fd = connect_to_router(request);
    bool answered = fd >= 0 && exchange_pcp(request, fd, &map, &answer);
    if (fd >= 0)
        close(fd);
    if (!answered || answer.result == PCP_UNSUPPORTED_VERSION)
        return false;
    if (answer.result)
        return error_fail(error, CAUSE_PERMISSION, "PCP result %u", answer.result);
    request->outside = answer.outside;
    request->lifetime = answer.lifetime;
    return true;
}

/* The library repeats the request when it is asked for an answer that is overdue. */
static int await_natpmp(const struct port_request *request, natpmp_t *natpmp, int tries,
                        natpmpresp_t *answer)
{
    int code = NATPMP_TRYAGAIN;
    for (int try = 0; try < tries && code == NATPMP_TRYAGAIN && !is_cancelled(request); try++) {
        wait_readable(request, natpmp->s, clock_ms() + (FIRST_WAIT_MS << try) + 1);
        code = readnatpmpresponseorretry(natpmp, answer);
    }
    return code;
}

static bool ask_natpmp(struct port_request *request, uint32_t lifetime, struct error *error)
{
    natpmp_t natpmp;
    natpmpresp_t address = {0}, mapping = {0};
    in_addr_t router;
    memcpy(&router, request->router.bytes, sizeof router);
    int code = initnatpmp(&natpmp, 1, router);
    if (!code && lifetime && (code = sendpublicaddressrequest(&natpmp)) >= 0)
        code = await_natpmp(request, &natpmp, TRIES, &address);
    if (!code &&
        (code = sendnewportmappingrequest(&natpmp, NATPMP_PROTOCOL_UDP, request->port,
                                          lifetime ? wanted_port(request) : 0, lifetime)) >= 0)
        code = await_natpmp(request, &natpmp, lifetime ? TRIES : 1, &mapping);
    closenatpmp(&natpmp);
    if (code == NATPMP_ERR_NOTAUTHORIZED || code == NATPMP_ERR_NETWORKFAILURE ||
        code == NATPMP_ERR_OUTOFRESOURCES)
        return error_fail(error, CAUSE_PERMISSION, "NAT-PMP result %s",
                          code == NATPMP_ERR_NOTAUTHORIZED    ? "'not authorized'"
                          : code == NATPMP_ERR_NETWORKFAILURE ? "'network failure'"
                                                              : "'out of resources'");
    if (code || address.type != NATPMP_RESPTYPE_PUBLICADDRESS ||
        mapping.type != NATPMP_RESPTYPE_UDPPORTMAPPING ||
        mapping.pnu.newportmapping.privateport != request->port)
        return false;
    request->outside =
        (struct nat_endpoint){{.family = AF_INET}, mapping.pnu.newportmapping.mappedpublicport};
    memcpy(request->outside.address.bytes, &address.pnu.publicaddress.addr, 4);
    request->lifetime = mapping.pnu.newportmapping.lifetime;
    return request->outside.port != 0;
}

/* Anyone on the link can answer a discovery, and name any host in it. */
static bool is_at_router(const struct port_request *request, const char *url)
{
    char start[LIMIT_ADDRESS + 8];
    size_t size =
        (size_t)snprintf(start, sizeof start, "http://%s", address_format(&request->router).text);
    return url && strncmp(url, start, size) == 0 && (url[size] == ':' || url[size] == '/');
}

static void discover_upnp(struct port_request *request)
{
    struct UPNPDev *all = upnpDiscover(DISCOVERY_MS, address_format(&request->inside).text, "",
                                       UPNP_LOCAL_PORT_ANY, 0, DISCOVERY_HOPS, &(int){0});
    int tries = 0;
    for (const struct UPNPDev *device = all;
         device && !*request->control_url && tries < TRIES && !is_cancelled(request);
         device = device->pNext) {
        struct UPNPUrls urls = {0};
        struct IGDdatas description = {0};
        if (!is_at_router(request, device->descURL))
            continue;
        tries++;
        if (UPNP_GetIGDFromUrl(device->descURL, &urls, &description, NULL, 0) &&
            *description.first.servicetype && is_at_router(request, urls.controlURL)) {
            text_copy(request->control_url, sizeof request->control_url, urls.controlURL);
            text_copy(request->service, sizeof request->service, description.first.servicetype);
        }
        FreeUPNPUrls(&urls);
    }
    freeUPNPDevlist(all);
}

static int call_upnp(const struct port_request *request, uint16_t port, uint32_t lifetime)
{
    char outside[8], inside[8], lease[16];
    snprintf(outside, sizeof outside, "%u", port);
    snprintf(inside, sizeof inside, "%u", request->port);
    snprintf(lease, sizeof lease, "%u", (unsigned)lifetime);
    return UPNP_AddPortMapping(request->control_url, request->service, outside, inside,
                               address_format(&request->inside).text, "Fourwire", "UDP", NULL,
                               lease);
}

/* Unlike the others, UPnP leaves it to the client to find a port that is free. */
static int add_upnp(struct port_request *request, uint32_t lifetime)
{
    uint16_t port = wanted_port(request);
    int code = call_upnp(request, port, lifetime);
    for (int try = 0; try < TRIES && !is_cancelled(request) &&
                      (code == UPNP_PORT_TAKEN || code == UPNP_ONLY_PERMANENT);
         try++) {
        if (code == UPNP_PORT_TAKEN) {
            random_bytes(&port, sizeof port);
            port |= 0x8000;
        }
        lifetime = code == UPNP_ONLY_PERMANENT ? 0 : lifetime;
        code = call_upnp(request, port, lifetime);
    }
    request->outside.port = code ? 0 : port;
    return code;
}

static bool ask_upnp(struct port_request *request, uint32_t lifetime, struct error *error)
{
    char text[64] = "";
    if (!lifetime) {
        snprintf(text, sizeof text, "%u", request->outside.port);
        return !UPNP_DeletePortMapping(request->control_url, request->service, text, "UDP", NULL);
    }
    if (!*request->control_url)
        discover_upnp(request);
    if (!*request->control_url)
        return false;
    int code = UPNP_GetExternalIPAddress(request->control_url, request->service, text);
    if (!code && (!address_parse(text, &request->outside.address) ||
                  request->outside.address.family != AF_INET)) {
        *request->control_url = '\0';
        return error_fail(error, CAUSE_PERMISSION, "UPnP knows no outside address");
    }
    if (!code && !(code = add_upnp(request, lifetime))) {
        request->lifetime = lifetime;
        return true;
    }
    *request->control_url = '\0';
    const char *name = strupnperror(code);
    return code > 0 &&
           error_fail(error, CAUSE_PERMISSION, "UPnP error %d, %s", code, name ? name : "unknown");
}

static const struct {
    const char *name;
    protocol_fn *ask;
} protocols[] = {{"PCP", ask_pcp}, {"NAT-PMP", ask_natpmp}, {"UPnP", ask_upnp}};

/* What was got from another router, or for another address, is forgotten. */
static bool find_router(struct port_request *request, struct error *error)
{
    natpmp_t natpmp;
    struct port_request found = {request->port, .cancel_fd = request->cancel_fd,
                                 .router.family = AF_INET};
    bool has_router = initnatpmp(&natpmp, 0, 0) == 0;
    memcpy(found.router.bytes, &natpmp.gateway, 4);
    memcpy(found.nonce, request->nonce, sizeof found.nonce);
    closenatpmp(&natpmp);
    struct sockaddr_storage local;
    int fd = has_router && address_is_private(&found.router) ? connect_to_router(&found) : -1;
    bool ok = fd >= 0 && !getsockname(fd, (struct sockaddr *)&local, &(socklen_t){sizeof local}) &&
              address_from_socket((struct sockaddr *)&local, &found.inside, NULL);
    if (fd >= 0)
        close(fd);
    if (!address_equal(&found.router, &request->router) ||
        !address_equal(&found.inside, &request->inside))
        *request = found;
    return ok || error_fail(error, CAUSE_UNREACHABLE,
                            "the default IPv4 route leads to no router with a private address");
}

/* The protocol that has the mapping is asked first. */
bool port_request_map(struct port_request *request, struct error *error)
{
    struct error refusal = {0};
    if (!find_router(request, error))
        return false;
    size_t first = 0;
    for (size_t i = 0; i < COUNT_OF(protocols); i++)
        first = protocols[i].name == request->protocol ? i : first;
    for (size_t i = 0; i < COUNT_OF(protocols) && !is_cancelled(request); i++) {
        size_t place = (first + i) % COUNT_OF(protocols);
        if (protocols[place].ask(request, PORT_REQUEST_LIFETIME, &refusal)) {
            request->protocol = protocols[place].name;
            return true;
        }
    }
    if (!is_cancelled(request))
        request->protocol = NULL;
    struct address_text router = address_format(&request->router);
    if (*refusal.text)
        return error_fail(error, CAUSE_PERMISSION, "the router at %s refused: %s", router.text,
                          refusal.text);
    return error_fail(error, CAUSE_TIMED_OUT,
                      "the router at %s answers none of PCP, NAT-PMP and UPnP", router.text);
}

void port_request_release(struct port_request *request)
{
    struct error ignored;
    for (size_t i = 0; request->protocol && i < COUNT_OF(protocols); i++) {
        if (protocols[i].name == request->protocol && find_router(request, &ignored) &&
            request->protocol)
            protocols[i].ask(request, 0, &ignored);
    }
    request->protocol = NULL;
}
