#include "lib/os/machine.h"

#include <sys/auxv.h>
#include <time.h>

#include "lib/file.h"
#include "lib/text.h"

bool machine_has_aes(void)
{
#if defined(__x86_64__) || defined(__i386__)
    return __builtin_cpu_supports("aes");
#elif defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_AES;
#else
    return false;
#endif
}

int64_t machine_uptime_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool machine_boot_id(char out[MACHINE_BOOT_ID_LENGTH + 1], struct error *error)
{
    struct buffer text = {0};
    bool ok = file_read("/proc/sys/kernel/random/boot_id", 256, &text, error);
    if (ok)
        text_copy(out, MACHINE_BOOT_ID_LENGTH + 1, (const char *)text.data);
    buffer_free(&text);
    return ok;
}
