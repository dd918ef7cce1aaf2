#include "lib/os/loopback.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/text.h"

#define TRIES 3 /* the kernel may skip a row while the table changes */

enum column {
    COLUMN_UID = 7,
    COLUMN_INODE = 9,
    COLUMNS
};
enum owner {
    OWNER_HIDDEN,
    OWNER_ABSENT,
    OWNER_SELF,
    OWNER_OTHER
};

/* A socket that its program has closed has no inode, and is listed as root's. */
static enum owner owner_in_row(char *row)
{
    char *columns[COLUMNS], *rest;
    uint64_t uid;
    for (size_t i = 0; i < COLUMNS; i++) {
        columns[i] = strtok_r(i ? NULL : row, " ", &rest);
        if (!columns[i])
            return OWNER_OTHER;
    }
    bool own = text_number(columns[COLUMN_UID], 0, UINT32_MAX, &uid) &&
               (uid == geteuid() || uid == 0) && strcmp(columns[COLUMN_INODE], "0") != 0;
    return own ? OWNER_SELF : OWNER_OTHER;
}

/* `prefix` is what the table writes before an IPv4 address. */
static enum owner find_owner(const char *path, const char *prefix, const struct sockaddr_in *from,
                             const struct sockaddr_in *to)
{
    char ends[128], row[512];
    snprintf(ends, sizeof ends, ": %s%08X:%04X %s%08X:%04X ", prefix, from->sin_addr.s_addr,
             ntohs(from->sin_port), prefix, to->sin_addr.s_addr, ntohs(to->sin_port));
    FILE *table = fopen(path, "re");
    if (!table)
        return OWNER_HIDDEN;
    enum owner owner = OWNER_ABSENT;
    while (owner == OWNER_ABSENT && fgets(row, sizeof row, table)) {
        if (strstr(row, ends))
            owner = owner_in_row(row);
    }
    fclose(table);
    return owner;
}

bool loopback_is_anothers(int fd)
{
    struct sockaddr_in from = {0}, to = {0};
    if (getpeername(fd, (struct sockaddr *)&from, &(socklen_t){sizeof from}) < 0 ||
        getsockname(fd, (struct sockaddr *)&to, &(socklen_t){sizeof to}) < 0)
        return true;
    char mapped[32];
    snprintf(mapped, sizeof mapped, "%016X%08X", 0U, htonl(0xffff));
    for (int i = 0; i < TRIES; i++) {
        enum owner owner = find_owner("/proc/net/tcp", "", &from, &to);
        if (owner != OWNER_ABSENT)
            return owner == OWNER_OTHER;
        if (find_owner("/proc/net/tcp6", mapped, &from, &to) == OWNER_SELF)
            return false;
    }
    return true;
}
