/* Checked against xnu's bsd/sys/xattr.h. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

ssize_t fgetxattr(int fd, const char *name, void *value, size_t size, uint32_t at, int options);
int fsetxattr(int fd, const char *name, const void *value, size_t size, uint32_t at, int options);
int fremovexattr(int fd, const char *name, int options);
ssize_t flistxattr(int fd, char *names, size_t size, int options);
