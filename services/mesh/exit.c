/* The record's first line is "1 EPOCH NEWEST": its version, what sysctl_epoch said, and the highest
 * interface number at the time. Each further line is the key of a setting that was raised by one:
 * forwarding from 0 to 1, or accept_ra from 1 to 2. A key is written down before it is changed. */
#include "services/mesh/exit.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/links.h"
#include "lib/os/masquerade.h"
#include "lib/os/sysctl.h"

#define FORWARD_IPV4 "net/ipv4/ip_forward"
#define FORWARD_IPV6 "net/ipv6/conf/all/forwarding"
#define CHANGES_MAX (LIMIT_LINKS + 3)

struct key {
    char text[64];
};

struct nat {
    char interface[LIMIT_INTERFACE + 1];
    struct subnet trusted[LIMIT_ANNOUNCED];
    size_t trusted_count;
};

struct exit {
    struct home_path record;
    struct key changes[CHANGES_MAX]; /* in the order made */
    size_t change_count;
    unsigned newest;
    char interface[LIMIT_INTERFACE + 1];
    struct masquerade *masquerade;
    struct nat nat; /* what that holds */
};

static bool is_forwarding(const struct key *key)
{
    return strcmp(key->text, FORWARD_IPV4) == 0 || strcmp(key->text, FORWARD_IPV6) == 0;
}

static struct key interface_key(const char *interface, const char *setting)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "net/ipv6/conf/%s/%s", interface, setting);
    return key;
}

static bool is_accept_ra(const struct key *key)
{
    char interface[LIMIT_INTERFACE + 1];
    return sscanf(key->text, "net/ipv6/conf/%15[^/]", interface) == 1 &&
           strcmp(key->text, interface_key(interface, "accept_ra").text) == 0;
}

static void read_record(struct exit *exit, char *text)
{
    char *rest;
    const char *version = strtok_r(text, " \n", &rest), *epoch = strtok_r(NULL, " \n", &rest);
    const char *newest = strtok_r(NULL, " \n", &rest);
    uint64_t number;
    if (!newest || strcmp(version, "1") != 0 || strcmp(epoch, sysctl_epoch().text) != 0 ||
        !text_number(newest, 0, INT32_MAX, &number))
        return;
    exit->newest = (unsigned)number;
    for (const char *line;
         exit->change_count < CHANGES_MAX && (line = strtok_r(NULL, "\n", &rest));) {
        struct key key;
        if (text_copy(key.text, sizeof key.text, line) &&
            (is_forwarding(&key) || is_accept_ra(&key)))
            exit->changes[exit->change_count++] = key;
    }
}

/* Without the record a crash leaves forwarding on, which is no reason not to start. */
static void write_record(const struct exit *exit)
{
    char *head = memory_format("1 %s %u\n", sysctl_epoch().text, exit->newest);
    struct buffer text = {0};
    buffer_add(&text, head, strlen(head));
    for (size_t i = 0; i < exit->change_count; i++) {
        buffer_add(&text, exit->changes[i].text, strlen(exit->changes[i].text));
        buffer_add(&text, "\n", 1);
    }
    struct error error;
    if (!(exit->change_count ? file_replace(exit->record.path, text.data, text.size, 0600, &error)
                             : file_remove(exit->record.path, &error)))
        log_warn("%s", error.text);
    buffer_free(&text);
    free(head);
}

struct exit *exit_open(const struct home *home)
{
    struct exit *exit = memory_zeroed(sizeof *exit);
    exit->record = home_file(home->data, EXIT_RECORD);
    struct buffer text = {0};
    if (file_read(exit->record.path, sizeof exit->changes, &text, &(struct error){0}))
        read_record(exit, (char *)text.data);
    buffer_free(&text);
    return exit;
}

static void note(struct exit *exit, const char *key)
{
    if (exit->change_count < CHANGES_MAX)
        text_copy(exit->changes[exit->change_count++].text, sizeof(struct key), key);
}

/* A router ignores advertisements unless accept_ra is 2, and drops at once the default routes that
 * it learned from them. */
static void note_advertised(struct exit *exit, const char *interface)
{
    struct key key = interface_key(interface, "accept_ra");
    if (sysctl_get(key.text) == 1 && sysctl_get(interface_key(interface, "forwarding").text) == 0)
        note(exit, key.text);
}

static bool plan_changes(struct exit *exit, const char *key, struct error *error)
{
    struct arena arena = {0};
    struct devices devices;
    bool ok = links_scan(&devices, &arena, error), first = !exit->change_count;
    bool ipv6 = strcmp(key, FORWARD_IPV6) == 0;
    if (ok && ipv6)
        note_advertised(exit, "default");
    for (size_t i = 0; ok && i < devices.count; i++) {
        const struct device *device = &devices.items[i];
        if (first && device->index > exit->newest)
            exit->newest = device->index;
        if (ipv6 && device->type != DEVICE_LOOPBACK && strcmp(device->name, exit->interface) != 0)
            note_advertised(exit, device->name);
    }
    if (ok)
        note(exit, key);
    arena_free(&arena);
    return ok;
}

static void undo_from(struct exit *exit, size_t first)
{
    while (exit->change_count > first) {
        const struct key *key = &exit->changes[--exit->change_count];
        int raised = is_forwarding(key) ? 1 : 2;
        if (sysctl_get(key->text) == raised && !sysctl_set(key->text, raised - 1))
            log_warn("cannot set %s back to %d: %s", key->text, raised - 1, strerror(errno));
    }
    write_record(exit);
}

static bool turn_on(struct exit *exit, const char *key, const char *advice, struct error *error)
{
    if (sysctl_get(key) > 0)
        return true;
    size_t first = exit->change_count;
    if (!plan_changes(exit, key, error))
        return false;
    write_record(exit);
    for (size_t i = first; i < exit->change_count; i++) {
        const struct key *change = &exit->changes[i];
        /* An interface may just have gone. */
        if (sysctl_set(change->text, is_forwarding(change) ? 1 : 2) ||
            (errno == ENOENT && !is_forwarding(change)))
            continue;
        error_format(error, FAULT_FAILED, 0,
                     "cannot turn on forwarding (%s), so nothing passes between the mesh and this "
                     "host's networks; as root, or in the container's settings, set %s",
                     strerror(errno), advice);
        undo_from(exit, first);
        return false;
    }
    return true;
}

/* Container engines, hypervisors and other VPNs turn forwarding on only if it is off, so a virtual
 * interface that came later may depend on ours. */
static bool is_relied_on(const struct exit *exit)
{
    struct arena arena = {0};
    struct devices devices;
    bool scanned = links_scan(&devices, &arena, &(struct error){0}), relied = !scanned;
    for (size_t i = 0; scanned && !relied && i < devices.count; i++) {
        const struct device *device = &devices.items[i];
        relied = device->index > exit->newest && strcmp(device->name, exit->interface) != 0 &&
                 (device->type == DEVICE_VIRTUAL || device->type == DEVICE_GROUP ||
                  device->type == DEVICE_TUN || device->type == DEVICE_WIREGUARD);
        if (relied)
            log_info("leaving forwarding on, since %s may need it", device->name);
    }
    arena_free(&arena);
    return relied;
}

static void turn_off(struct exit *exit)
{
    if (!exit->change_count)
        return;
    if (is_relied_on(exit))
        exit->change_count = 0;
    undo_from(exit, 0);
}

static bool apply_nat(struct exit *exit, const struct meshconfig *config, struct error *error)
{
    struct nat nat;
    memset(&nat, 0, sizeof nat);
    text_copy(nat.interface, sizeof nat.interface, config->interface);
    for (size_t i = 0; i < config->announce.count && nat.trusted_count < LIMIT_ANNOUNCED; i++) {
        if (config->announce.items[i].to.prefix)
            nat.trusted[nat.trusted_count++] = config->announce.items[i].to;
    }
    if (exit->masquerade && memcmp(&nat, &exit->nat, sizeof nat) == 0)
        return true;
    struct masquerade *masquerade =
        masquerade_set(exit->masquerade, nat.interface, nat.trusted, nat.trusted_count, error);
    if (!masquerade)
        return error_wrap(error, "nat = true");
    exit->masquerade = masquerade;
    exit->nat = nat;
    return true;
}

static bool needs_forwarding(const struct meshconfig *config, int family)
{
    for (size_t i = 0; i < config->announce.count; i++) {
        if (config->announce.items[i].to.address.family == family)
            return true;
    }
    return config->exit;
}

bool exit_apply(struct exit *exit, const struct meshconfig *config, struct error *error)
{
    static const char both[] =
        "net.ipv4.ip_forward=1 and net.ipv6.conf.all.forwarding=1 (and first "
        "accept_ra=2 where an interface needs router advertisements)";
    bool ipv4 = needs_forwarding(config, AF_INET), ipv6 = needs_forwarding(config, AF_INET6);
    text_copy(exit->interface, sizeof exit->interface, config->interface);
    if (!ipv4 && !ipv6)
        turn_off(exit);
    if (!config->nat) {
        masquerade_close(exit->masquerade);
        exit->masquerade = NULL;
    } else if (!apply_nat(exit, config, error)) {
        return false;
    }
    return (!ipv4 || turn_on(exit, FORWARD_IPV4, ipv6 ? both : "net.ipv4.ip_forward=1", error)) &&
           (!ipv6 || turn_on(exit, FORWARD_IPV6, strstr(both, "net.ipv6"), error));
}

void exit_close(struct exit *exit)
{
    if (!exit)
        return;
    turn_off(exit);
    masquerade_close(exit->masquerade);
    free(exit);
}
