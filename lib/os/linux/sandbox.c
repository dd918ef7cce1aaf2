/* Capabilities and Landlock. seccomp.c has the seccomp filter. */
#include "lib/os/sandbox.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/memory.h"

#define BIT(number) (UINT64_C(1) << (number))

/* Each is there only when its tool is linked in. */
extern void sanitizer_mark(void) __asm__("__sanitizer_set_report_path") __attribute__((weak));
extern void gcov_mark(void) __asm__("__gcov_init") __attribute__((weak));

bool sandbox_is_wanted(void)
{
    const char *choice = secure_getenv(SANDBOX_VARIABLE), *preloaded = secure_getenv("LD_PRELOAD");
    if (choice && (strcmp(choice, "on") == 0 || strcmp(choice, "off") == 0))
        return strcmp(choice, "on") == 0;
    return !sanitizer_mark && !gcov_mark && !(preloaded && strstr(preloaded, "/vgpreload_"));
}

static uint64_t capabilities_for(unsigned rights)
{
    uint64_t kept = 0;
    if (rights & SANDBOX_FILES)
        kept |=
            BIT(CAP_DAC_OVERRIDE) | BIT(CAP_DAC_READ_SEARCH) | BIT(CAP_FOWNER) | BIT(CAP_FSETID);
    if (rights & SANDBOX_OWNERS)
        kept |= BIT(CAP_CHOWN);
    if (rights & SANDBOX_LISTEN)
        kept |= BIT(CAP_NET_BIND_SERVICE);
    if (rights & SANDBOX_NET_ADMIN)
        kept |= BIT(CAP_NET_ADMIN);
    return kept;
}

bool sandbox_capabilities(unsigned rights)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || syscall(SYS_capget, &header, sets) < 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(sets); i++) {
        sets[i].permitted &= (uint32_t)(capabilities_for(rights) >> (32 * i));
        sets[i].effective &= sets[i].permitted;
        sets[i].inheritable = 0;
    }
    return syscall(SYS_capset, &header, sets) == 0;
}

/* Landlock's interface is spelt out, as the headers of a build are often older than the kernel. */
enum {
    CALL_CREATE_RULESET = 444,
    CALL_ADD_RULE,
    CALL_RESTRICT_SELF,
};
#define ASK_VERSION 1
#define RULE_PATH_BENEATH 1
#define DO_NOT_AUDIT 1
#define WRITE_FILE BIT(1)
#define READ_FILE BIT(2)
#define READ_FOLDER BIT(3)
#define REMOVE_FILE BIT(5)
#define MAKE_SOCKET BIT(9)
#define TRUNCATE BIT(14)
#define DEVICE_IOCTL BIT(15)
#define READ (READ_FILE | READ_FOLDER)
#define BIND_TCP BIT(0)
#define ABSTRACT_SOCKETS_AND_SIGNALS (BIT(0) | BIT(1))

struct ruleset {
    uint64_t files, network, scopes;
};

struct __attribute__((packed)) rule {
    uint64_t access;
    int32_t fd;
};

static const struct place {
    const char *path;
    uint64_t access;
    unsigned right; /* 0 for every service */
} places[] = {
    {"/lib", READ, 0},
    {"/lib64", READ, 0},
    {"/usr/lib", READ, 0},
    {"/usr/lib64", READ, 0},
    {"/proc", READ, 0},
    {"/sys", READ, 0},
    {"/etc", READ, SANDBOX_NAMES},
    {"/run/NetworkManager", READ, SANDBOX_NAMES},
    {"/run/resolvconf", READ, SANDBOX_NAMES},
    {"/run/systemd/resolve", READ, SANDBOX_NAMES},
    {"/dev/net/tun", READ_FILE | WRITE_FILE | DEVICE_IOCTL, SANDBOX_NET_ADMIN},
    {"/proc/sys/net", WRITE_FILE | TRUNCATE, SANDBOX_NET_ADMIN},
};

/* All that this version of Landlock can forbid. */
static struct ruleset forbidden(long version, unsigned rights)
{
    unsigned file_rights = version >= 5 ? 16 : version >= 3 ? 15 : version == 2 ? 14 : 13;
    return (struct ruleset){.files = BIT(file_rights) - 1,
                            .network = version >= 4 && !(rights & SANDBOX_LISTEN) ? BIND_TCP : 0,
                            .scopes = version >= 6 ? ABSTRACT_SOCKETS_AND_SIGNALS : 0};
}

static bool allow(int ruleset, const char *path, uint64_t access)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool ok =
        syscall(CALL_ADD_RULE, ruleset, RULE_PATH_BENEATH, &(struct rule){access, fd}, 0) == 0;
    /* A rule is tied to an inode, and /proc/sys makes a new one for a folder that nobody holds. */
    if (strncmp(path, "/proc/sys/", strlen("/proc/sys/")) != 0)
        close(fd);
    return ok;
}

/* The file is often a link into a folder where it is replaced. */
static void allow_resolver(int ruleset)
{
    char real[PATH_MAX];
    if (realpath("/etc/resolv.conf", real) && strrchr(real, '/') != real)
        allow(ruleset, dirname(real), READ);
}

bool sandbox_files(unsigned rights, const char *run_folder)
{
    long version = rights & SANDBOX_FILES ? 0 : syscall(CALL_CREATE_RULESET, NULL, 0, ASK_VERSION);
    struct ruleset all = forbidden(version, rights);
    int ruleset = version < 1 ? -1 : (int)syscall(CALL_CREATE_RULESET, &all, sizeof all, 0);
    if (ruleset < 0)
        return false;
    for (const struct place *place = places; place < places + COUNT_OF(places); place++) {
        if (!place->right || (rights & place->right))
            allow(ruleset, place->path, place->access & all.files);
    }
    if (rights & SANDBOX_NAMES)
        allow_resolver(ruleset);
    /* A service asks its file broker after each refusal, so those are not worth an audit record. */
    bool ok = allow(ruleset, run_folder, READ_FILE | MAKE_SOCKET | REMOVE_FILE) &&
              prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              syscall(CALL_RESTRICT_SELF, ruleset, version >= 7 ? DO_NOT_AUDIT : 0) == 0;
    close(ruleset);
    return ok;
}
