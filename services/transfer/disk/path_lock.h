/* One writer to a destination, across all jobs of this process. Safe from any thread. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

/* The job that holds a lock. If its peer is `silent` and another job wants the file, `evicted` is
 * set to make it end: the other job is usually the same command, run again. */
struct lock_owner {
    atomic_bool silent, evicted;
};

struct path_lock;

/* Locks a temporary name in a folder; NULL if it is taken. With no owner (NULL), a
 * silent holder is not asked to let go. */
struct path_lock *path_lock_take(dev_t device, ino_t folder, const char *temporary,
                                 struct lock_owner *owner);
/* True if a job has the name and its sender has not fallen silent. Changes nothing. */
bool path_lock_is_active(dev_t device, ino_t folder, const char *temporary);
void path_lock_release(struct path_lock *path_lock);
