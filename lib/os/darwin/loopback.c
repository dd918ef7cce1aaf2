#include "lib/os/loopback.h"

#include <libproc.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "lib/base/memory.h"

#define PROCESSES_MAX 16384
#define DESCRIPTORS_MAX 65536

static bool is_socket_between(pid_t pid, int fd, const struct sockaddr_in *from,
                              const struct sockaddr_in *to)
{
    struct socket_fdinfo info;
    if (proc_pidfdinfo(pid, fd, PROC_PIDFDSOCKETINFO, &info, sizeof info) != (int)sizeof info ||
        info.psi.soi_kind != SOCKINFO_TCP)
        return false;
    const struct in_sockinfo *ends = &info.psi.soi_proto.pri_tcp.tcpsi_ini;
    return (uint16_t)ends->insi_lport == from->sin_port &&
           (uint16_t)ends->insi_fport == to->sin_port &&
           ends->insi_laddr.ina_46.i46a_addr4.s_addr == from->sin_addr.s_addr;
}

static bool has_socket(pid_t pid, const struct sockaddr_in *from, const struct sockaddr_in *to,
                       struct proc_fdinfo *fds)
{
    int bytes = proc_pidinfo(pid, PROC_PIDLISTFDS, 0, fds, DESCRIPTORS_MAX * sizeof *fds);
    for (int i = 0; i < bytes / (int)sizeof *fds; i++) {
        if (fds[i].proc_fdtype == PROX_FDTYPE_SOCKET &&
            is_socket_between(pid, fds[i].proc_fd, from, to))
            return true;
    }
    return false;
}

/* Only this user's processes can be looked into, so the other end is sought among them. */
bool loopback_is_anothers(int fd)
{
    struct sockaddr_in from = {0}, to = {0};
    if (getpeername(fd, (struct sockaddr *)&from, &(socklen_t){sizeof from}) < 0 ||
        getsockname(fd, (struct sockaddr *)&to, &(socklen_t){sizeof to}) < 0)
        return true;
    if (!is_socket_between(getpid(), fd, &to, &from))
        return false;
    pid_t *pids = memory_zeroed(PROCESSES_MAX * sizeof *pids);
    struct proc_fdinfo *fds = memory_zeroed(DESCRIPTORS_MAX * sizeof *fds);
    int bytes = proc_listpids(PROC_UID_ONLY, geteuid(), pids, PROCESSES_MAX * sizeof *pids);
    bool found = false;
    for (int i = 0; !found && i < bytes / (int)sizeof *pids; i++)
        found = pids[i] > 0 && has_socket(pids[i], &from, &to, fds);
    free(fds);
    free(pids);
    return !found;
}
