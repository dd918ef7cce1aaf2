/* Reads the command line against the table of commands. No I/O. */
#pragma once

#include "cli/command.h"

/* What the options that every command has asked for. */
struct arguments {
    const char *home;
    bool help, version;
    const char *family; /* "peer", when the second word of a command is missing */
};

/* Fills the invocation's command, json, arguments and values. With --help or --version the command
 * may stay NULL. */
bool arguments_parse(struct invocation *self, int argc, char **argv, struct arguments *out);

const struct command *arguments_find_command(const char *name);
/* The second word of a command whose first is `family`, else NULL. */
const char *arguments_member(const struct command *command, const char *family);
bool arguments_is_family(const char *word);
/* Fails with FAULT_USAGE, and suggests a name that is close. */
bool arguments_unknown_command(struct invocation *self, const char *name);
