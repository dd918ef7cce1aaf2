/* The commands of `fourwire`. Each is one `struct command`, listed in cli/commands.def; the parser,
 * --help, the manual page and shell completion all come from there. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "lib/ipc/ipc.h"

/* What the shell offers for an argument or an option's value. May be combined. */
enum offer {
    OFFER_FILES = 1,
    OFFER_FOLDERS = 2,
    OFFER_PEERS = 4,
    OFFER_REMOTES = 8, /* "PEER:" */
    OFFER_SERVICES = 16,
    OFFER_COMMANDS = 32,
};

struct command_option {
    const char *name;  /* without the dashes; NULL ends a table */
    const char *value; /* what --help calls its value, or NULL if it takes none */
    const char *help;
    char letter;            /* its short form, or 0 */
    bool replaces_argument; /* with it, one argument fewer will do */
    unsigned offer;
};

#define COMMAND_OPTIONS_MAX 48
#define COMMAND_ANY SIZE_MAX

struct invocation;

struct command {
    const char *name;      /* one word or two: "send", "peer add" */
    const char *arguments; /* "SRC... PEER:[DIR]"; may be NULL */
    const char *summary;   /* a few words, without a full stop */
    const char *details;   /* unwrapped paragraphs, one a line; may be NULL */
    const char *examples;  /* shell lines; may be NULL */
    size_t least, most;    /* arguments */
    unsigned offer;
    bool hidden;                          /* for other programs, so not in any list */
    const struct command_option *options; /* may be NULL */
    /* False exits with the code of `error.fault`, after showing `error.text` unless it is empty. */
    bool (*run)(struct invocation *self);
    /* Adds fields to the JSON line that reports a failure. May be NULL. */
    void (*explain)(struct invocation *self, json_t *failure);
};

/* One run of a command. The arena and the IPC context are released after `run` returns. */
struct invocation {
    const struct command *command;
    struct home home;
    bool json;
    FILE *out; /* where JSON goes: standard output, unless file bytes do */
    struct strings arguments;
    struct strings values[COMMAND_OPTIONS_MAX]; /* by the option's place in its table */
    struct blob order; /* for each of those values, as they were typed, its option's place */
    struct arena arena;
    struct error error;
    const char *failed_path; /* what the error is about; may be NULL */
    struct ipc *ipc;         /* NULL until command_caller */
};

struct command_row {
    const char *heading; /* of the rows that follow; then `command` is NULL */
    const struct command *command;
};

/* Ends with an empty row. */
extern const struct command_row command_table[];
extern const struct command_option command_common_options[];

#define HEADING(text)
#define COMMAND(name) extern const struct command command_##name;
#include "cli/commands.def"

/* `name` must be one of the command's options. command_value gives the last value, or NULL. */
bool command_flag(const struct invocation *self, const char *name);
const char *command_value(const struct invocation *self, const char *name);
struct strings command_values(const struct invocation *self, const char *name);
/* Leaves `out` alone if the option was not given. */
bool command_number(struct invocation *self, const char *name, uint64_t least, uint64_t most,
                    uint64_t *out);

/* A caller that uses the invocation's arena and error. Fails with FAULT_DOWN if the node has never
 * run. */
bool command_caller(struct invocation *self, struct ipc_caller *out);

/* Makes a saved change to the peers or the config hold in the services, if any run. */
bool command_reload_services(struct invocation *self);

/* Prints one line to `self->out`, and takes over `json`. */
void command_print_json(struct invocation *self, json_t *json);
void command_print_message(struct invocation *self, const struct schema *schema,
                           const void *message);
/* One printable line on standard error, after "fourwire: ". */
void command_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* For a failure that the command has shown itself: sets the exit code and returns false. */
bool command_exit(struct invocation *self, enum fault fault);
int command_exit_code(enum fault fault);
