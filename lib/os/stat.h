/* The times of a struct stat. Darwin gives these fields other names, so use them only here. */
#pragma once

#include <sys/stat.h>

static inline struct timespec stat_modified(const struct stat *status)
{
#ifdef __APPLE__
    return status->st_mtimespec;
#else
    return status->st_mtim;
#endif
}

static inline void stat_set_modified(struct stat *status, struct timespec time)
{
#ifdef __APPLE__
    status->st_mtimespec = time;
#else
    status->st_mtim = time;
#endif
}

static inline struct timespec stat_changed(const struct stat *status)
{
#ifdef __APPLE__
    return status->st_ctimespec;
#else
    return status->st_ctim;
#endif
}
