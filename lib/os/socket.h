/* Sockets. Every one that is made here is non-blocking and closes on exec. */
#pragma once

#include <poll.h>

#include "lib/base/address.h"

/* On failure these return false or -1, and errno says why. */
int socket_open(int family, int type);
/* Two connected Unix stream sockets. */
bool socket_pair(int ends[2]);
bool socket_set_option(int fd, int level, int name, int value);

/* What the socket sends leaves by that interface alone. */
bool socket_bind_interface(int fd, unsigned index);
/* Whether such a socket also takes only what arrives there. If not, one port cannot have a listener
 * for each interface, but only one for each address. */
bool socket_listeners_filter(void);
/* Whether every packet of a connection that is bound to this interface, and that was made to
 * `address`, must have come through it. Plain streams depend on this. */
bool socket_proves_arrival(unsigned index, const struct address *address);
/* For the above, and only where listeners do not filter: whether the kernel now drops packets for
 * this interface's addresses that arrive on another. */
bool socket_checks_arrival(unsigned index, int family);

/* Starts a non-blocking connection through that interface. It is made, or has failed, when the
 * socket is writable. */
int socket_connect(const struct address *address, uint16_t port, unsigned index);
/* The address that the routing table would send from, to reach `address`. It sends nothing. */
bool socket_route_source(const struct address *address, struct address *source);
/* The next connection. `from` may be NULL. */
int socket_accept(int listener, struct sockaddr_storage *from);
/* What waits unsent in a socket cannot move to a faster wire, and is out of the cache when it
 * leaves. */
#define SOCKET_UNSENT_MAX ((uint64_t)512 << 10)
/* Sets a socket up for file bytes, with that much unsent at most. */
void socket_tune_stream(int fd);
/* BBR's pacing timer costs a quarter of a job's CPU time on a fast cable, and a socket keeps the
 * timer even after it leaves BBR. So where BBR is the default, a socket starts without it: call the
 * first before listen (socket_connect calls it too). Call the second once connected: it restores
 * BBR if the round trip is over 1 ms. Over 5 ms it also puts BBR in the place of CUBIC and Reno,
 * where this process may. */
void socket_start_unpaced(int fd);
void socket_pace_if_far(int fd);
void socket_limit_unsent(int fd, uint64_t size);
/* Sends no more than about `rate` bytes a second at that round trip; 0 lifts the limit. */
void socket_limit_rate(int fd, uint64_t rate, int64_t rtt_us);
/* From now on poll need not report input until `size` bytes are there, or the socket can take no
 * more. Set it back to 1 before reading. */
void socket_wake_at(int fd, size_t size);
/* poll, with socket_wake_at around it if `size` is large enough to gain by that. It then waits for
 * SOCKET_TRICKLE_MS at most, so that bytes which trickle in are seen. */
#define SOCKET_TRICKLE_MS 100
int socket_poll_for(int fd, size_t size, struct pollfd *polls, nfds_t count, int ms);

/* What TCP knows of the bytes that a socket sends. */
struct socket_flow {
    uint64_t delivered;
    int64_t rtt_us, least_rtt_us; /* 0 if not known; the second may be only a recent one */
    bool backlog;                 /* some wait to be sent */
};

struct socket_flow socket_flow(int fd);
/* While corked, only full segments leave. */
void socket_cork(int fd, bool corked);
/* Bytes that the other end has acknowledged, plus bytes received. It grows only while the wire
 * works, whatever the programs at either end are doing. */
uint64_t socket_progress(int fd);
/* Like send on a non-blocking socket, without SIGPIPE; `more` says that other bytes follow at once.
 */
ssize_t socket_send(int fd, const void *bytes, size_t size, bool more);
/* Sends from a file, without copying where the system can; like send. */
ssize_t socket_send_file(int fd, int file, uint64_t offset, size_t size);

/* A path to `name` in a folder, which is open as `folder`, that is short enough for a Unix socket
 * however long the folder's own `path` is. */
#define SOCKET_PATH_SIZE 104
bool socket_short_path(char out[SOCKET_PATH_SIZE], int folder, const char *path, const char *name);

/* A datagram socket that hears `group` on that interface, beside any other program that
 * does. What it sends comes from `source`, one of the interface's addresses, and passes no router.
 */
int socket_open_multicast(const struct address *group, uint16_t port, unsigned index,
                          const struct address *source);
/* The size of its next datagram. 0 if there is none, or it was for another address or interface. */
size_t socket_receive_multicast(int fd, const struct address *group, unsigned index, void *out,
                                size_t size, struct address *sender);
