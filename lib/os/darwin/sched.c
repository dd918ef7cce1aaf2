#include "lib/os/sched.h"

#include <pthread.h>
#include <pthread/qos.h>
#include <unistd.h>

/* Darwin cannot keep a process to some of the processors. */
size_t sched_cpu_count(void)
{
    long online = sysconf(_SC_NPROCESSORS_ONLN);
    return online > 0 ? (size_t)online : 1;
}

/* Slices cannot be chosen. This class is woken first, and prefers the fast cores. */
void sched_prefer_short_slices(void)
{
    pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0);
}
