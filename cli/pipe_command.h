/* The program of `send --command`. We hold both ends of its pipe, so the data ends only when we
 * have seen it exit 0, and a job that fails does not kill it with SIGPIPE as a second error. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

struct pipe_command {
    const char *line; /* for sh -c */
    int ends[2];      /* the job reads the first; the second is -1 once the data is whole */
    pid_t pid;        /* 0 unless it runs */
};

/* With a NULL line nothing will run, and the pipe is empty. */
bool pipe_command_open(struct pipe_command *command, const char *line, struct error *error);
/* Starts it on the first call. Never waits. False if it could not start, or has failed. */
bool pipe_command_poll(struct pipe_command *command, struct error *error);
/* Ends the program if it still runs. Call it only once the job has ended. */
void pipe_command_close(struct pipe_command *command);
