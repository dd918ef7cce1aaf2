/* What to type here in place of what people type for rsync and scp. */
#pragma once

#include "cli/command.h"

/* One line about each such option among the words that the command lacks, or NULL if there is none.
 */
const char *habits_explain(const struct command *command, int argc, char **argv,
                           struct arena *arena);
/* What to type in place of a command that other programs have, or NULL. */
const char *habits_command(const char *name, struct arena *arena);
/* Refuses USER@HOST:, HOST::MODULE and URLs among the arguments, unless a file has that name. */
bool habits_check_places(struct invocation *self);
