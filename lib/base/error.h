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

#define ERROR_TEXT_MAX 1024

struct error {
    enum fault fault;
    int number; /* the errno behind it, or 0 */
    char text[ERROR_TEXT_MAX];
};

void error_format(struct error *error, enum fault fault, int number, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void error_prepend(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static inline bool error_false(void)
{
    return false;
}

/* These three evaluate to false, for `return error_set(...)`. error_system appends the text of
 * errno; error_wrap puts "context: " before the cause. */
#define error_set(error, fault, ...) (error_format(error, fault, 0, __VA_ARGS__), error_false())
#define error_system(error, ...) (error_format(error, FAULT_FAILED, -1, __VA_ARGS__), error_false())
#define error_wrap(error, ...) (error_prepend(error, __VA_ARGS__), error_false())
