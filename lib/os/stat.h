/* The times of a struct stat. Darwin gives these fields other names, so use them only here. */
#pragma once

#include <sys/stat.h>

static inline struct timespec stat_modified(const struct stat *status)
{
    return status->st_mtim;
}

static inline struct timespec stat_changed(const struct stat *status)
{
    return status->st_ctim;
}
