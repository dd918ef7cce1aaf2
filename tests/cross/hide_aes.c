/* Preloaded into an arm64 program, it reports a processor without the cryptographic extensions. */
#include <dlfcn.h>
#include <sys/auxv.h>

unsigned long getauxval(unsigned long type)
{
    unsigned long (*real)(unsigned long) = dlsym(RTLD_NEXT, "getauxval");
    unsigned long hidden = HWCAP_AES | HWCAP_PMULL | HWCAP_SHA1 | HWCAP_SHA2;
    return type == AT_HWCAP ? real(type) & ~hidden : real(type);
}
