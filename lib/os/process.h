/* This process's environment, limits and signals. */
#pragma once

char **process_environment(void);
/* Raises the limit on open descriptors as far as the system allows. */
void process_raise_file_limit(void);

/* Blocks SIGINT, SIGTERM, SIGHUP and SIGCHLD and returns a descriptor that is readable when one is
 * pending, or -1. Call it before the first thread starts. */
int process_signals_open(void);
/* The next pending signal, or 0. */
int process_signals_next(int fd);
