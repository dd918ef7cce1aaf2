/* The kernel's numeric network settings. A key is a path, such as "net/ipv4/ip_forward". */
#pragma once

#include <stdbool.h>

/* -1 if it cannot be read. */
int sysctl_get(const char *key);
/* On failure errno says why. */
bool sysctl_set(const char *key, int value);

/* One word that differs wherever and whenever the settings start afresh. */
struct sysctl_epoch {
    char text[64];
};
struct sysctl_epoch sysctl_epoch(void);
