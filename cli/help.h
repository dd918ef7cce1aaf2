/* The text of --help and the manual page fourwire(1), made from the table of commands. */
#pragma once

#include "cli/command.h"

/* Lists every command, or with `family` those whose first word that is. */
void help_list(FILE *out, const char *family, struct arena *arena);
void help_describe(FILE *out, const struct command *command, struct arena *arena);
