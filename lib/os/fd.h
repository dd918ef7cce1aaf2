/* Calls on descriptors that differ between systems. On failure errno says why. */
#pragma once

#include <stdbool.h>

/* A pipe whose ends block, and close on exec. */
bool fd_pipe(int ends[2]);
/* Closes `first` and every higher descriptor. */
void fd_close_from(int first);
/* Waits until a pipe, FIFO, device or file can be read, or written. False if the time ran out. */
bool fd_await(int fd, bool writing, int ms);
/* Makes a file's contents and size durable, but perhaps not its times. */
bool fd_sync_data(int fd);

/* An exclusive lock that lasts as long as the open file. Neither call waits. */
bool fd_lock(int fd);
bool fd_is_locked(int fd);
