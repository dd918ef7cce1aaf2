/* An inhibitor lock of systemd-logind. Its library is loaded only here, as many systems lack it. */
#include "lib/os/power.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

#define CALL_TIMEOUT_US 2000000

static struct {
    int (*open_system)(void **bus);
    int (*set_method_call_timeout)(void *bus, uint64_t microseconds);
    int (*call_method)(void *bus, const char *destination, const char *path, const char *interface,
                       const char *member, void *error, void **reply, const char *types, ...);
    int (*message_read)(void *message, const char *types, ...);
    void *(*message_unref)(void *message);
    void *(*close_unref)(void *bus);
} sd_bus;

#define FIND(library, name) (sd_bus.name = dlsym(library, "sd_bus_" #name))

static bool load(void)
{
    void *library = dlopen("libsystemd.so.0", RTLD_NOW);
    return library && FIND(library, open_system) && FIND(library, set_method_call_timeout) &&
           FIND(library, call_method) && FIND(library, message_read) &&
           FIND(library, message_unref) && FIND(library, close_unref);
}

int power_keep_awake(struct error *error)
{
    if (access("/run/systemd/seats", F_OK) < 0 || !load()) {
        error_fail(error, CAUSE_NOT_FOUND, "this system does not run systemd-logind");
        return -1;
    }
    void *bus = NULL, *reply = NULL;
    int lock = -1, result = sd_bus.open_system(&bus);
    if (result >= 0)
        result = sd_bus.set_method_call_timeout(bus, CALL_TIMEOUT_US);
    if (result >= 0)
        result = sd_bus.call_method(bus, "org.freedesktop.login1", "/org/freedesktop/login1",
                                    "org.freedesktop.login1.Manager", "Inhibit", NULL, &reply,
                                    "ssss", "idle", "Fourwire", "Moving files", "block");
    if (result >= 0)
        result = sd_bus.message_read(reply, "h", &lock);
    int hold = result < 0 ? -1 : fcntl(lock, F_DUPFD_CLOEXEC, 0);
    if (hold < 0)
        error_format(error, FAULT_FAILED, result < 0 ? -result : errno,
                     "systemd-logind gave no inhibitor lock");
    sd_bus.message_unref(reply);
    sd_bus.close_unref(bus);
    return hold;
}

void power_allow_sleep(int hold)
{
    close(hold);
}
