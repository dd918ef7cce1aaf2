/* Giving up what a service does not need. No step can be undone, and each is false where the kernel
 * lacks it or a container forbids it. docs/internals/confinement.md says what this is worth. */
#pragma once

#include <stdbool.h>

#define SANDBOX_VARIABLE "FOURWIRE_CONFINE"

/* With none of these, a process reads the system's libraries, /proc and /sys, makes sockets in the
 * run folder, and uses Unix, TCP and UDP sockets. No right lets it run a program, start a process,
 * or trace or signal another. */
enum sandbox_right {
    SANDBOX_FILES = 1,     /* every file that its user can reach */
    SANDBOX_LISTEN = 2,    /* listening after its start, on a low port too if its user may */
    SANDBOX_NETLINK = 4,   /* the kernel's view of the network */
    SANDBOX_NET_ADMIN = 8, /* CAP_NET_ADMIN, the TUN device and the network's sysctls */
    SANDBOX_NAMES = 16,    /* what the resolver reads: /etc and its kin */
    SANDBOX_OFFLINE = 32,  /* takes a right away: no sockets but Unix ones */
    SANDBOX_OWNERS = 64,   /* giving a file to another user, if its user may */
};

/* False under a sanitizer, valgrind or gcov, which write reports and trace the process, unless the
 * variable is "on"; and whenever it is "off". */
bool sandbox_is_wanted(void);

/* These two restrict the calling thread and those that it starts, so call them before the first. */
bool sandbox_capabilities(unsigned rights);
bool sandbox_files(unsigned rights, const char *run_folder);
/* Restricts every thread. A forbidden call fails with EPERM. */
bool sandbox_calls(unsigned rights);
typedef bool sandbox_filter(unsigned rights);
