#include "lib/os/machine.h"

#include <mach/mach.h>
#include <sys/sysctl.h>
#include <time.h>

#define TICK_NS 10000000

bool machine_has_aes(void)
{
#ifdef __aarch64__
    return true; /* every Apple processor */
#else
    int has = 0;
    return sysctlbyname("hw.optional.aes", &has, &(size_t){sizeof has}, NULL, 0) == 0 && has;
#endif
}

int64_t machine_uptime_ms(void)
{
    return (int64_t)(clock_gettime_nsec_np(CLOCK_MONOTONIC_RAW) / 1000000);
}

bool machine_boot_id(char out[MACHINE_BOOT_ID_LENGTH + 1], struct error *error)
{
    size_t size = MACHINE_BOOT_ID_LENGTH + 1;
    return sysctlbyname("kern.bootsessionuuid", out, &size, NULL, 0) == 0 ||
           error_system(error, "cannot read kern.bootsessionuuid");
}

/* Not host_statistics, which gives stale numbers to a program that asks several times a second. */
struct machine_load machine_load(void)
{
    struct machine_load load = {.process = clock_gettime_nsec_np(CLOCK_PROCESS_CPUTIME_ID),
                                .thread = clock_gettime_nsec_np(CLOCK_THREAD_CPUTIME_ID)};
    host_t host = mach_host_self();
    natural_t processors;
    processor_info_array_t ticks;
    mach_msg_type_number_t count;
    if (host_processor_info(host, PROCESSOR_CPU_LOAD_INFO, &processors, &ticks, &count) ==
        KERN_SUCCESS) {
        for (size_t i = 0; i < count; i++) {
            uint64_t time = (uint64_t)(uint32_t)ticks[i] * TICK_NS;
            load.machine_all += time;
            if (i % CPU_STATE_MAX != CPU_STATE_IDLE)
                load.machine_busy += time;
        }
        vm_deallocate(mach_task_self(), (vm_address_t)ticks, count * sizeof *ticks);
    }
    mach_port_deallocate(mach_task_self(), host);
    return load;
}
