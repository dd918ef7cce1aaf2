/* The record's first line is "1 EPOCH NEWEST": its version, what sysctl_epoch said, and the highest
 * interface number at the time. Each further line is the key of a setting that was raised by one:
 * forwarding from 0 to 1, or accept_ra from 1 to 2. A key is written down before it is changed. */
#include "lib/os/forwarding.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <nftables/libnftables.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/memory.h"
#include "lib/base/text.h"
#include "lib/os/links.h"

#define FORWARD_IPV4 "net/ipv4/ip_forward"
#define FORWARD_IPV6 "net/ipv6/conf/all/forwarding"
#define CHANGES_MAX (LIMIT_LINKS + 3)

struct key {
    char text[64];
};

/* An nftables table that the kernel removes when this process ends, however it ends. */
struct nat {
    struct nft_ctx *context; /* its socket owns the table; NULL while NAT is off */
    char table[32];
};

struct forwarding {
    char *record;
    struct key changes[CHANGES_MAX]; /* in the order made */
    size_t change_count;
    unsigned newest;
    struct forwarding_desired applied;
    struct nat nat;
};

static int open_key(const char *key, int flags)
{
    char path[128];
    snprintf(path, sizeof path, "/proc/sys/%s", key);
    return open(path, flags | O_CLOEXEC);
}

/* Its first line, or "". */
static struct key read_key(const char *key)
{
    struct key value = {""};
    int fd = open_key(key, O_RDONLY);
    if (fd >= 0 && read(fd, value.text, sizeof value.text - 1) > 0)
        value.text[strcspn(value.text, "\n")] = '\0';
    if (fd >= 0)
        close(fd);
    return value;
}

/* -1 if it cannot be read. */
static int sysctl_get(const char *key)
{
    uint64_t value;
    return text_number(read_key(key).text, 0, INT32_MAX, &value) ? (int)value : -1;
}

static bool sysctl_set(const char *key, int value)
{
    int fd = open_key(key, O_WRONLY);
    if (fd < 0)
        return false;
    bool ok = dprintf(fd, "%d\n", value) > 0;
    int number = errno;
    close(fd);
    errno = number;
    return ok;
}

/* Differs with each boot and each network namespace, where the settings start afresh. */
static struct key sysctl_epoch(void)
{
    struct stat space = {0};
    struct key epoch;
    stat("/proc/self/ns/net", &space);
    snprintf(epoch.text, sizeof epoch.text, "%.39s/%ju", read_key("kernel/random/boot_id").text,
             (uintmax_t)space.st_ino);
    return epoch;
}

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

static void read_record(struct forwarding *self, char *text)
{
    char *rest;
    const char *version = strtok_r(text, " \n", &rest), *epoch = strtok_r(NULL, " \n", &rest);
    const char *newest = strtok_r(NULL, " \n", &rest);
    uint64_t number;
    if (!newest || strcmp(version, "1") != 0 || strcmp(epoch, sysctl_epoch().text) != 0 ||
        !text_number(newest, 0, INT32_MAX, &number))
        return;
    self->newest = (unsigned)number;
    for (const char *line;
         self->change_count < CHANGES_MAX && (line = strtok_r(NULL, "\n", &rest));) {
        struct key key;
        if (text_copy(key.text, sizeof key.text, line) &&
            (is_forwarding(&key) || is_accept_ra(&key)))
            self->changes[self->change_count++] = key;
    }
}

/* Without the record a crash leaves forwarding on, which is no reason not to start. */
static void write_record(const struct forwarding *self)
{
    char *head = memory_format("1 %s %u\n", sysctl_epoch().text, self->newest);
    struct buffer text = {0};
    buffer_add(&text, head, strlen(head));
    for (size_t i = 0; i < self->change_count; i++) {
        buffer_add(&text, self->changes[i].text, strlen(self->changes[i].text));
        buffer_add(&text, "\n", 1);
    }
    struct error error;
    if (!(self->change_count ? file_replace(self->record, text.data, text.size, 0600, &error)
                             : file_remove(self->record, &error)))
        log_warn("%s", error.text);
    buffer_free(&text);
    free(head);
}

struct forwarding *forwarding_open(const char *record)
{
    struct forwarding *self = memory_zeroed(sizeof *self);
    self->record = memory_text(record);
    struct buffer text = {0};
    if (file_read(self->record, sizeof self->changes, &text, &(struct error){0}))
        read_record(self, (char *)text.data);
    buffer_free(&text);
    return self;
}

static void plan_change(struct forwarding *self, const char *key)
{
    if (self->change_count < CHANGES_MAX)
        text_copy(self->changes[self->change_count++].text, sizeof(struct key), key);
}

/* A router ignores advertisements unless accept_ra is 2, and drops at once the default routes that
 * it learned from them. */
static void plan_accept_ra(struct forwarding *self, const char *interface)
{
    struct key key = interface_key(interface, "accept_ra");
    if (sysctl_get(key.text) == 1 && sysctl_get(interface_key(interface, "forwarding").text) == 0)
        plan_change(self, key.text);
}

static bool plan_changes(struct forwarding *self, const char *key, struct error *error)
{
    struct arena arena = {0};
    struct devices devices;
    bool ok = links_scan(&devices, &arena, error), first = !self->change_count;
    bool ipv6 = strcmp(key, FORWARD_IPV6) == 0;
    if (ok && ipv6)
        plan_accept_ra(self, "default");
    for (size_t i = 0; ok && i < devices.count; i++) {
        const struct device *device = &devices.items[i];
        if (first && device->index > self->newest)
            self->newest = device->index;
        if (ipv6 && device->type != DEVICE_LOOPBACK &&
            strcmp(device->name, self->applied.interface) != 0)
            plan_accept_ra(self, device->name);
    }
    if (ok)
        plan_change(self, key);
    arena_free(&arena);
    return ok;
}

static void undo_from(struct forwarding *self, size_t first)
{
    while (self->change_count > first) {
        const struct key *key = &self->changes[--self->change_count];
        int raised = is_forwarding(key) ? 1 : 2;
        if (sysctl_get(key->text) == raised && !sysctl_set(key->text, raised - 1))
            log_warn("cannot set %s back to %d: %s", key->text, raised - 1, strerror(errno));
    }
    write_record(self);
}

static bool turn_on(struct forwarding *self, const char *key, const char *advice,
                    struct error *error)
{
    if (sysctl_get(key) > 0)
        return true;
    size_t first = self->change_count;
    if (!plan_changes(self, key, error))
        return false;
    write_record(self);
    for (size_t i = first; i < self->change_count; i++) {
        const struct key *change = &self->changes[i];
        /* An interface may just have gone. */
        if (sysctl_set(change->text, is_forwarding(change) ? 1 : 2) ||
            (errno == ENOENT && !is_forwarding(change)))
            continue;
        error_fail(error, CAUSE_PERMISSION,
                   "cannot turn on forwarding (%s), so nothing passes between the mesh and this "
                   "host's networks; as root, or in the container's settings, set %s",
                   strerror(errno), advice);
        undo_from(self, first);
        return false;
    }
    return true;
}

/* Container engines, hypervisors and other VPNs turn forwarding on only if it is off, so a virtual
 * interface that came later may depend on ours. */
static bool is_relied_on(const struct forwarding *self)
{
    struct arena arena = {0};
    struct devices devices;
    bool scanned = links_scan(&devices, &arena, &(struct error){0}), relied = !scanned;
    for (size_t i = 0; scanned && !relied && i < devices.count; i++) {
        const struct device *device = &devices.items[i];
        relied = device->index > self->newest &&
                 strcmp(device->name, self->applied.interface) != 0 &&
                 (device->type == DEVICE_VIRTUAL || device->type == DEVICE_GROUP ||
                  device->type == DEVICE_TUN || device->type == DEVICE_WIREGUARD);
        if (relied)
            log_info("leaving forwarding on, since %s may need it", device->name);
    }
    arena_free(&arena);
    return relied;
}

static void turn_off(struct forwarding *self)
{
    if (!self->change_count)
        return;
    if (is_relied_on(self))
        self->change_count = 0;
    undo_from(self, 0);
}

/* libnftables ends the process if it cannot make this socket. */
static bool nat_open(struct nat *nat)
{
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (fd < 0)
        return false;
    close(fd);
    nat->context = nft_ctx_new(NFT_CTX_DEFAULT);
    return nft_ctx_buffer_error(nat->context) == 0;
}

/* The config allows no quote or backslash in an interface's name. Only a final * is special. */
static const char *nat_rules(const char *table, const struct forwarding_desired *desired,
                             struct arena *arena)
{
    const char *tun = desired->interface, *trusted = "";
    int last = (int)strlen(tun) - 1;
    tun = arena_format(arena, "\"%.*s%s%c\"", last, tun, tun[last] == '*' ? "\\" : "", tun[last]);
    for (size_t i = 0; i < desired->trusted_count; i++) {
        const struct subnet *from = &desired->trusted[i];
        trusted = arena_format(arena, "%s%s saddr %s accept\n", trusted,
                               from->address.family == AF_INET ? "ip" : "ip6",
                               address_format_subnet(from).text);
    }
    return arena_format(arena,
                        "table inet %s { flags owner\n"
                        "  chain leaving { type nat hook postrouting priority 100;\n"
                        "    iifname %s oifname != %s masquerade; }\n"
                        "  chain entering { type filter hook forward priority 0;\n"
                        "    oifname != %s accept; iifname %s accept\n"
                        "    ct state established,related accept\n"
                        "    %s drop; }\n"
                        "}\n",
                        table, tun, tun, tun, tun, trusted);
}

static void nat_close(struct nat *nat)
{
    if (nat->context)
        nft_ctx_free(nat->context);
    nat->context = NULL;
}

/* Replaces the rules in one step. If that fails, the old ones stay. */
static bool nat_set(struct nat *nat, const struct forwarding_desired *desired, struct error *error)
{
    char table[sizeof nat->table];
    snprintf(table, sizeof table, "fourwire-%s", desired->interface);
    /* nftables cannot quote a table's name. */
    for (char *at = table; *at; at++)
        *at = isalnum((unsigned char)*at) || strchr(".-", *at) ? *at : '_';
    struct arena arena = {0};
    bool is_new = !nat->context;
    const char *text = nat_rules(table, desired, &arena);
    if (!is_new)
        text = arena_format(&arena, "delete table inet %s\n%s", nat->table, text);
    bool ok = (!is_new || nat_open(nat)) && nft_run_cmd_from_buffer(nat->context, text) == 0;
    arena_free(&arena);
    if (ok) {
        memcpy(nat->table, table, sizeof table);
        return true;
    }
    const char *why = nat->context ? nft_ctx_get_error_buffer(nat->context) : "no netfilter socket";
    error_fail(
        error, CAUSE_OTHER,
        "cannot make the nftables table %s, which takes Linux 5.13 and its NAT modules: %.*s",
        table, (int)strcspn(why, "\n"), why);
    if (is_new)
        nat_close(nat);
    return false;
}

static bool same_nat(const struct forwarding_desired *a, const struct forwarding_desired *b)
{
    return a->nat == b->nat && strcmp(a->interface, b->interface) == 0 &&
           a->trusted_count == b->trusted_count &&
           memcmp(a->trusted, b->trusted, a->trusted_count * sizeof *a->trusted) == 0;
}

bool forwarding_apply(struct forwarding *self, const struct forwarding_desired *desired,
                      struct error *error)
{
    static const char both[] =
        "net.ipv4.ip_forward=1 and net.ipv6.conf.all.forwarding=1 (and first "
        "accept_ra=2 where an interface needs router advertisements)";
    bool ipv4 = desired->ipv4, ipv6 = desired->ipv6;
    if (!desired->nat)
        nat_close(&self->nat);
    else if (!same_nat(desired, &self->applied) && !nat_set(&self->nat, desired, error))
        return error_wrap(error, "nat = true");
    self->applied = *desired;
    if (!ipv4 && !ipv6)
        turn_off(self);
    return (!ipv4 || turn_on(self, FORWARD_IPV4, ipv6 ? both : "net.ipv4.ip_forward=1", error)) &&
           (!ipv6 ||
            turn_on(self, FORWARD_IPV6, both + strlen("net.ipv4.ip_forward=1 and "), error));
}

void forwarding_close(struct forwarding *self)
{
    if (!self)
        return;
    turn_off(self);
    nat_close(&self->nat);
    free(self->record);
    free(self);
}
