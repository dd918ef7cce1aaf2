/* A receipt's file: its lines, and how it takes the place of an earlier one. */
#pragma once

#include <stdio.h>

#include "lib/base/error.h"

/* `hex` has 32 digits for xxhsum, or 64 for sha256sum. */
void manifest_file_add_line(FILE *out, const char *hex, const char *path);
/* The reverse, in place, for a line without its newline. False if it has no two parts. */
bool manifest_file_split_line(char *line, char **hex, char **path);
/* The lines of md5sum look just like those of xxhsum, so only its name tells such a list. */
bool manifest_file_is_for_md5(const char *path);
/* True if all that is left to read is such lines. */
bool manifest_file_is_receipt(FILE *in);

/* Fails unless `path` can be written, and is a receipt or nothing. */
bool manifest_file_check(const char *path, struct error *error);

struct manifest_file {
    const char *path;
    const char *job;   /* its id, for the temporary name */
    unsigned mode;     /* unless an earlier receipt has one */
    bool keep_earlier; /* as PATH.1, or the first such name that is free */
    unsigned kept_as;  /* set to that number */
};

/* Copies `lines` there, atomically and durably, in place of any file. */
bool manifest_file_publish(struct manifest_file *file, FILE *lines, struct error *error);
