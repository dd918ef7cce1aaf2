#include "services/transfer/disk/fingerprint.h"

/* Not the device's number, which changes from one boot to the next. */
struct digest fingerprint_of(const struct stat *status)
{
    uint64_t facts[] = {status->st_ino,
                        (uint64_t)status->st_size,
                        (uint64_t)status->st_mtim.tv_sec,
                        (uint64_t)status->st_mtim.tv_nsec,
                        (uint64_t)status->st_ctim.tv_sec,
                        (uint64_t)status->st_ctim.tv_nsec};
    return digest_of(facts, sizeof facts);
}
