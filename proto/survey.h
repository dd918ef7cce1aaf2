/* The numbers in a survey's messages, and its lists of paths. docs/internals/surveys.md tells how
 * they are used. No I/O. */
#pragma once

#include "proto/messages.h"

/* A list ends once it may have this many bytes, so that its frame stays within LIMIT_FIELDS. */
#define SURVEY_LIST_BYTES (96 << 10)

/* What each end of a mirror may keep of the names in the folders that differ. */
#define SURVEY_MEMORY_MAX ((size_t)512 << 20)

/* In their order. A list that fits is sent with the next step, to save a round trip. */
enum survey_step {
    SURVEY_RULES,    /* what is left out */
    SURVEY_ROOTS,    /* which sources have a copy? */
    SURVEY_FOLDERS,  /* are these folders the same? The rest are a mirror's. */
    SURVEY_NAMES,    /* what the source has in the folders that differ */
    SURVEY_PLAN,     /* find what the source lacks, and which of its files may have moved */
    SURVEY_CONTENTS, /* the digests of those */
    SURVEY_BEGIN,    /* refuse the mirror, or move files and clear the names of another kind */
    SURVEY_END,      /* all has arrived: remove the rest */
};

/* What a sender takes from the receiver's terms. */
struct survey_terms {
    bool surveys; /* it can, and has something to survey */
    bool mac;
};

enum folder_match {
    FOLDER_DIFFERS,
    FOLDER_ABSENT,
    FOLDER_SAME_ENTRIES, /* but it differs itself, or one of its folders does */
    FOLDER_SAME,
};

enum name_kind {
    NAME_FILE,
    NAME_LINK,
    NAME_FOLDER,
    NAME_GONE,   /* the job named it, and the source lacks it */
    NAME_KEPT,   /* it was not read, or not in full: nothing at or beneath it may go */
    NAME_LISTED, /* a folder, all of whose entries are in the lists */
    NAME_EMPTY,  /* a source in which the job finds nothing */
};

/* The path that came last in a list. Start from {0}. */
struct survey_path {
    size_t length;
    char text[LIMIT_PATH + 1];
};

/* Makes `path`, of at most LIMIT_PATH bytes, the last. Returns how many bytes it shares with the
 * one before. */
size_t survey_path_put(struct survey_path *last, const char *path);
/* The reverse. False if that makes no path. */
bool survey_path_take(struct survey_path *last, uint64_t shared, const char *rest);
