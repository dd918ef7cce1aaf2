/* The closed sets of words in the messages about jobs. A message carries the word, so that JSON and
 * peers see text; code works with the enum. A word that is not known parses as the last value. */
#pragma once

#define JOB_WIRE_LOCAL "local" /* the kind and link of the wire of a copy within this machine */

enum action {
    ACTION_SEND,
    ACTION_GET,
    ACTION_LS,
    ACTION_BENCH,
    ACTION_PUT, /* an HTTP upload; this and the rest have no session */
    ACTION_OFFLOAD,
    ACTION_VERIFY,
    ACTION_EXAMINE, /* at a destination of an offload, before its copy */
    ACTION_RECORD,  /* and after it */
    ACTION_UNKNOWN,
};

enum job_state {
    JOB_CONNECTING,
    JOB_RUNNING,
    JOB_WAITING,
    JOB_PAUSED,
    JOB_DONE,
    JOB_CANCELLED,
    JOB_FAILED,
};

enum note_kind {
    NOTE_ERROR,
    NOTE_WARNING,
    NOTE_ROUTE,   /* a change of wire */
    NOTE_PLAN,    /* a dry run would send it */
    NOTE_ENTRY,   /* of a listing */
    NOTE_RESTART, /* the job starts over, so earlier errors are void */
    NOTE_CHANGE,  /* a verbose job has changed it */
    NOTE_UNKNOWN,
};

/* What a plan or an entry is about. */
enum note_type {
    NOTE_FILE,
    NOTE_FOLDER,
    NOTE_LINK,
    NOTE_OTHER,
};

/* What held a job back on one wire: job_wire.limited_by. */
enum bottleneck {
    BOTTLENECK_SOURCE_DISK,
    BOTTLENECK_CPU,
    BOTTLENECK_NETWORK,
    BOTTLENECK_DESTINATION_DISK,
    BOTTLENECK_LIMIT,
    BOTTLENECK_UNKNOWN,
};

const char *job_action_name(enum action value);
enum action job_action(const char *name);
const char *job_state_name(enum job_state value);
enum job_state job_state(const char *name);
const char *job_note_kind_name(enum note_kind value);
enum note_kind job_note_kind(const char *name);
const char *job_note_type_name(enum note_type value);
enum note_type job_note_type(const char *name);
const char *job_bottleneck_name(enum bottleneck value);
enum bottleneck job_bottleneck(const char *name);
