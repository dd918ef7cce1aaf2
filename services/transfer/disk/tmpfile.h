/* A small file that is written with no name, and linked into its folder once it is durable. That
 * takes five system calls where a temporary name takes eight, needs no path lock, and leaves
 * nothing behind in a crash. Its descriptor is all that keeps it. Safe from any thread. */
#pragma once

#include "proto/frame.h"
#include "services/transfer/disk/folder.h"

/* Writes and stamps it in the folder last entered. Returns -1, with nothing left of it, if that
 * fails or too many are open: the way through a temporary name then finds the cause. */
int tmpfile_write(struct folder *folder, const struct msg_entry *entry, struct blob data);
/* Never replaces. Returns VERDICT_CHANGED if the file should be offered again. */
enum verdict tmpfile_publish(int fd, struct folder *folder, const char *path, struct error *error);
void tmpfile_close(int fd);
