/* The `fourwire` commands that run for the page. Safe from any thread.
 *
 * A command's output is lines: {"event":"started","id":N}, then its JSON and its warnings as it
 * prints them, then {"event":"exit","code":N}. An empty line stands for a second of silence. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "lib/base/buffer.h"
#include "lib/config/home.h"

#define COMMANDS_MAX 16

struct commands {
    const struct home *home;
    pthread_mutex_t lock;
    struct command *running[COMMANDS_MAX];
    uint64_t last_id;
    bool stopped;
};

/* Its standard input is `input`, then `more` bytes through commands_take_input. NULL on failure. */
struct command *commands_start(struct commands *commands, struct blob words, struct blob input,
                               uint64_t more, struct error *error);
/* Waits for the next bytes of output, a second at most. 0 at the end. */
size_t commands_read(struct command *command, char *out, size_t size);
/* Stops the command if it still runs, and frees it. */
void commands_end(struct command *command);

/* The descriptor for the rest of a command's input, which the caller closes; -1 if there is no such
 * command, or it has been taken. */
int commands_take_input(struct commands *commands, uint64_t id);
/* Asks every command to stop, and starts no more. */
void commands_stop(struct commands *commands);
