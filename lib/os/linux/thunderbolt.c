/* In sysfs another computer is an "XDomain", such as 0-1. What it offers are "services", such as
 * 0-1.0, and thunderbolt-net makes its interface under the one whose key is "network". */
#include "lib/os/thunderbolt.h"

#include <glob.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BUS "/sys/bus/thunderbolt"

/* "" if it cannot be read. Without its last newline. */
static const char *attribute(const char *folder, const char *name, struct arena *arena)
{
    char text[512];
    FILE *file = fopen(arena_format(arena, "%s/%s", folder, name), "re");
    size_t size = file ? fread(text, 1, sizeof text, file) : 0;
    if (file)
        fclose(file);
    return arena_copy(arena, text, size - (size && text[size - 1] == '\n'));
}

/* A list that ends with NULL. */
static const char **find(const char *folder, const char *pattern, struct arena *arena)
{
    glob_t found = {0};
    glob(arena_format(arena, "%s%s", folder, pattern), 0, NULL, &found);
    const char **paths = (const char **)arena_alloc(arena, (found.gl_pathc + 1) * sizeof *paths);
    for (size_t i = 0; i < found.gl_pathc; i++)
        paths[i] = arena_text(arena, found.gl_pathv[i]);
    globfree(&found);
    return paths;
}

static void describe_interface(struct thunderbolt_peer *peer, const char *name, struct arena *arena)
{
    char master[256] = "";
    const char *folder = arena_format(arena, "/sys/class/net/%s", name);
    peer->interface = name;
    if (readlink(arena_format(arena, "%s/master", folder), master, sizeof master - 1) > 0)
        peer->bridge = arena_text(arena, basename(master));
    if (!(strtoul(attribute(folder, "flags", arena), NULL, 16) & IFF_UP))
        peer->state = THUNDERBOLT_DOWN;
    else if (strcmp(attribute(folder, "carrier", arena), "0") == 0)
        peer->state = THUNDERBOLT_NO_CARRIER;
    else
        peer->state = THUNDERBOLT_UP;
}

static struct thunderbolt_peer describe(const char *domain, struct arena *arena)
{
    bool loaded = access(BUS "/drivers/thunderbolt-net", F_OK) == 0 ||
                  access("/sys/module/thunderbolt_net", F_OK) == 0;
    struct thunderbolt_peer peer = {.name = attribute(domain, "device_name", arena),
                                    .state = THUNDERBOLT_NOT_OFFERED};
    for (const char **service = find(domain, ".*", arena); *service; service++) {
        if (strcmp(attribute(*service, "key", arena), "network") != 0)
            continue;
        const char *interface = *find(*service, "/net/*", arena);
        peer.state = THUNDERBOLT_NOT_BOUND;
        if (interface)
            describe_interface(&peer, strrchr(interface, '/') + 1, arena);
    }
    if (!loaded && !peer.interface)
        peer.state = THUNDERBOLT_NO_DRIVER;
    return peer;
}

size_t thunderbolt_peers(struct thunderbolt_peer out[THUNDERBOLT_PEERS_MAX], struct arena *arena)
{
    size_t count = 0;
    for (const char **device = find(BUS, "/devices/*", arena); *device; device++) {
        bool is_computer = strstr(attribute(*device, "uevent", arena), "=thunderbolt_xdomain") ||
                           *find(*device, ".*/key", arena);
        if (is_computer && count < THUNDERBOLT_PEERS_MAX)
            out[count++] = describe(*device, arena);
    }
    return count;
}
