#include "cli/debug/hostcheck.h"

#include <string.h>

#include "proto/wire.h"

#define LOAD_DRIVER                                                                 \
    "`sudo modprobe thunderbolt-net`; to load it at each boot, put that name in a " \
    "file in /etc/modules-load.d."

static bool lacks_address(const struct devices *devices, const char *name)
{
    for (size_t i = 0; i < devices->count; i++) {
        if (strcmp(devices->items[i].name, name) == 0)
            return !devices->items[i].address_count;
    }
    return true;
}

static bool is_ignored(const struct msg_view *view, const char *name)
{
    for (size_t i = 0; i < view->links.count; i++) {
        if (strcmp(view->links.items[i].interface, name) == 0)
            return wire_parse(view->links.items[i].kind) == WIRE_IGNORE;
    }
    return false;
}

void hostcheck_thunderbolt(struct diagnosis *found, const struct thunderbolt_peer *peer,
                           const struct devices *devices, const struct msg_view *view)
{
    const char *link = peer->bridge ? peer->bridge : peer->interface, *advice, *trouble;
    enum finding_level level = FINDING_PROBLEM;
    if (link && is_ignored(view, link))
        return;
    if (peer->state == THUNDERBOLT_NO_DRIVER) {
        trouble = "thunderbolt-net is not loaded";
        advice = "Run " LOAD_DRIVER;
    } else if (peer->state == THUNDERBOLT_NOT_OFFERED) {
        level = FINDING_WARNING;
        trouble = "it offers no network";
        advice = "On a Mac, add Thunderbolt Bridge in System Settings > Network. On Linux, "
                 "run " LOAD_DRIVER;
    } else if (peer->state == THUNDERBOLT_NOT_BOUND || !link) {
        trouble = "thunderbolt-net made no interface for it";
        advice = "Plug the cable in again, or run `sudo modprobe -r thunderbolt-net && sudo "
                 "modprobe thunderbolt-net`; `sudo dmesg` may say why.";
    } else if (peer->state == THUNDERBOLT_DOWN) {
        trouble = arena_format(found->arena, "%s is down", peer->interface);
        advice = arena_format(found->arena, "Run `sudo ip link set %s up`.", peer->interface);
    } else if (peer->state == THUNDERBOLT_NO_CARRIER) {
        level = FINDING_WARNING;
        trouble = arena_format(found->arena, "%s has no carrier", peer->interface);
        advice = "Bring the other machine's interface up; `fourwire doctor` there says how.";
    } else if (lacks_address(devices, link)) {
        trouble = arena_format(found->arena, "%s has no address", link);
        advice = diagnosis_address_advice(found, link);
    } else {
        return;
    }
    diagnosis_add(found, level, "thunderbolt", advice, "%s is on a cable, but %s",
                  *peer->name ? peer->name : "a computer", trouble);
}

void hostcheck_tailscale(struct diagnosis *found, const struct devices *devices)
{
    for (size_t i = 0; i < devices->count; i++) {
        const struct device *device = &devices->items[i];
        if (strncmp(device->name, "tailscale", strlen("tailscale")) == 0)
            return;
        for (size_t j = 0; device->type == DEVICE_TUN && j < device->address_count; j++) {
            if (address_is_tailnet(&device->addresses[j].address))
                return;
        }
    }
    diagnosis_add(
        found, FINDING_WARNING, "tailnet",
        arena_format(found->arena,
                     "In userspace mode Tailscale is only a proxy, which Fourwire cannot use. %s",
                     found->macos
                         ? "Use the Tailscale app, or run tailscaled as root without "
                           "`--tun=userspace-networking`, and log in."
                         : "Run tailscaled as root without `--tun=userspace-networking`; give its "
                           "container TS_USERSPACE=false, /dev/net/tun and NET_ADMIN."),
        "tailscaled runs, but has no network interface, as in userspace mode");
}
