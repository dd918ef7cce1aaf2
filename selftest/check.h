/* One check tries some calls of lib/os. It runs in a process of its own, in an empty folder, so it
 * may crash, hang or confine itself, and need release nothing. */
#pragma once

#include <errno.h>
#include <stdbool.h>

#include "lib/base/arena.h"
#include "lib/base/error.h"

#define CHECK_WAIT_MS 3000 /* for something that should come at once */
#define CHECK_CHILD_ARGUMENT "--child"
#define CHECK_CHILD_FD 3

enum check_result {
    CHECK_OK,
    CHECK_PARTLY, /* the system lacks something, or it was not safe to try */
    CHECK_FAILED,
};

struct check {
    const char *name; /* NULL ends a table */
    void (*run)(struct arena *arena, struct error *error);
};
extern const struct check process_checks[], file_checks[], watch_checks[], network_checks[];

/* Returns the details. */
const char *check_run(const struct check *check, enum check_result *result, struct arena *arena);

/* Adds to the details. They are pasted into reports: no path, name or address belongs there. */
void check_note(enum check_result result, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void check_fail(const char *claim);
_Noreturn void check_end(void);
bool check_readable(int fd, int ms);

/* A claim that is false fails the check, and is shown with errno. After NEED it goes no further. */
#define EXPECT(claim) (errno = 0, (claim) ? (void)0 : check_fail(#claim))
#define NEED(claim) (errno = 0, (claim) ? (void)0 : (check_fail(#claim), check_end()))
/* For what Fourwire can do without. */
#define HOPE(claim, lack) ((claim) ? (void)0 : check_note(CHECK_PARTLY, "%s", lack))
