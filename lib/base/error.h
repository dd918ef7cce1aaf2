/* A failure that can be shown to a person: one line that says what failed, on what, and what to
 * try. A function that can fail returns false (or NULL, or -1) and fills the caller's error. */
#pragma once

#include <stdbool.h>

/* The first five are the command's exit codes. The numbers cross IPC and never change. */
enum fault {
    FAULT_NONE = 0,
    FAULT_FAILED = 1,
    FAULT_USAGE = 2,       /* a mistake in the command or the config */
    FAULT_UNREACHABLE = 3, /* nothing answered */
    FAULT_UNTRUSTED = 4,   /* something answered, but one end does not trust the other */
    FAULT_DOWN = 5,        /* a service of this node is not running, or did not answer */
};

/* Why something failed, for code to branch on and for the `cause` of a JSON error. The numbers
 * cross the wire and the names are documented, so add only at the end. */
enum cause {
    CAUSE_OTHER,
    CAUSE_USAGE,
    CAUSE_UNREACHABLE,
    CAUSE_UNTRUSTED,
    CAUSE_NOT_RUNNING,
    CAUSE_CANCELLED,
    CAUSE_TIMED_OUT,
    CAUSE_NOT_FOUND,
    CAUSE_PERMISSION,
    CAUSE_EXISTS,  /* the name is taken */
    CAUSE_DIFFERS, /* it exists with other contents, and --overwrite was not given */
    CAUSE_NO_SPACE,
    CAUSE_READ_ONLY, /* the volume; a read-only share is CAUSE_PERMISSION */
    CAUSE_IO,
    CAUSE_BAD_NAME,
    CAUSE_NAME_COLLISION,
    CAUSE_WRONG_TYPE, /* a file or link where a folder must be, or the reverse */
    CAUSE_IN_USE,     /* the system holds it: a mount point, or a file open over SMB */
    CAUSE_LOCKED,     /* another job is writing it */
    CAUSE_CHANGED,
    CAUSE_CORRUPT,
    CAUSE_LIMIT,
    CAUSE_NO_SHARE,
    CAUSE_NO_VOLUME,
    CAUSE_PEER_TOO_OLD,
    CAUSE_PROTOCOL,
    CAUSE_COMMAND_FAILED,
    CAUSE_CLOSED, /* the other end hung up */
    CAUSE_WOULD_BLOCK,
    CAUSE_NOT_DOWNLOADED, /* its contents are only in iCloud, or another cloud drive */
    CAUSE_REFUSED,        /* a mirror would remove too much, and --force was not given */
    CAUSES,
};

#define ERROR_TEXT_MAX 1024

struct error {
    enum fault fault;
    enum cause cause;
    int number; /* the errno behind it, or 0 */
    char text[ERROR_TEXT_MAX];
};

/* The cause follows from `number` (-1 means errno), or else from the fault. */
void error_format(struct error *error, enum fault fault, int number, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void error_prepend(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* As JSON shows it, such as "no_space". A later release's number is "other". */
const char *error_cause_name(unsigned long long cause);

/* Gives a filled error a more exact cause, and returns false. */
static inline bool error_because(struct error *error, enum cause cause)
{
    error->cause = cause;
    return false;
}

static inline bool error_false(void)
{
    return false;
}

/* These evaluate to false, for `return error_set(...)`. error_fail is FAULT_FAILED with a cause;
 * error_system appends the text of errno; error_wrap puts "context: " before the cause. */
#define error_set(error, fault, ...) (error_format(error, fault, 0, __VA_ARGS__), error_false())
#define error_fail(error, cause, ...) \
    (error_format(error, FAULT_FAILED, 0, __VA_ARGS__), error_because(error, cause))
#define error_system(error, ...) (error_format(error, FAULT_FAILED, -1, __VA_ARGS__), error_false())
#define error_wrap(error, ...) (error_prepend(error, __VA_ARGS__), error_false())
