/* The frames of a stream; docs/internals/streams.md tells how they are used. No I/O.
 *
 * A frame is a header, a packed message (proto/messages/frames.def), then data. The header is
 * big-endian: type (1 byte), message length (3), data length (4), the low 4 bytes of the digest of
 * those 8, and the low 8 bytes of the message's digest. The message holds the data's digest. */
#pragma once

#include "lib/base/buffer.h"
#include "proto/messages.h"

#define FRAME_VERSION 1
#define FRAME_HEADER 20
#define FRAME_MAX (FRAME_HEADER + LIMIT_FIELDS + LIMIT_CHUNK)
#define FRAME_FIND_MAX (2 << 20) /* the size of a CHUNK_FIND */

enum frame_type {
    FRAME_UNKNOWN, /* a later release's; skipped */
    FRAME_JOB,
    FRAME_WELCOME,
    FRAME_PULSE,
    FRAME_RETIRE,
    FRAME_OFFER,
    FRAME_WHOLE,
    FRAME_OPEN,
    FRAME_CHUNK,
    FRAME_END,
    FRAME_NOTE,
    FRAME_FINISH,
    FRAME_REPLY,
    FRAME_OUTCOME,
    FRAME_ATTRIBUTES,
    FRAME_BLOCK,
    FRAME_SURVEY,
    FRAME_FINDINGS,
    FRAME_FOLDER,
    FRAME_TYPES,
};

enum verdict {
    VERDICT_DONE,
    VERDICT_PENDING, /* verified; an outcome follows when it is durable */
    VERDICT_SAME,    /* it is there already */
    VERDICT_WANT,    /* nothing is in its place; for a chunk, the old file does not have it */
    VERDICT_REPLACE, /* wanted, in place of what is there */
    VERDICT_COMPARE, /* only its contents can tell */
    VERDICT_COPY,    /* send this hard link as a file */
    VERDICT_BUSY,    /* another writer has it: ask again soon */
    VERDICT_CORRUPT, /* the data does not match its digest: send it again */
    VERDICT_CHANGED, /* the source or the destination has changed: start the file over */
    VERDICT_FAILED,  /* this file fails */
    VERDICT_FATAL,   /* so would every other: the disk is full or broken */
    VERDICT_NEWER,   /* with --update: the one in its place is newer, and stays */
    VERDICTS,
};

/* Either end may be the one to find this out. */
#define DIFFERS_REASON "it exists and differs; " DIFFERS_ADVICE
#define DIFFERS_ADVICE "pass --overwrite to replace it, " OVERWRITE_WARNING ", or --keep-both"
#define OVERWRITE_WARNING "losing what is there unless a trash keeps it"

enum entry_type {
    ENTRY_FILE,
    ENTRY_FOLDER,
    ENTRY_SYMLINK,
    ENTRY_HARDLINK
};
enum chunk_kind {
    CHUNK_DATA,
    CHUNK_HOLE,
    CHUNK_MATCH,
    /* The rounds of a delta: docs/internals/deltas.md. */
    CHUNK_FIND,
    CHUNK_COARSE,
    CHUNK_FINE,
    CHUNK_PATCH
};
enum standing {
    STANDING_JOINED,
    STANDING_REFUSED,
    STANDING_UNKNOWN,
    STANDING_FINISHED
};

struct frame {
    enum frame_type type;
    struct blob data;
    union {
        struct msg_frame_job job;
        struct msg_frame_welcome welcome;
        struct msg_frame_pulse pulse;
        struct msg_frame_retire retire;
        struct msg_frame_offer offer;
        struct msg_frame_whole whole;
        struct msg_frame_open open;
        struct msg_frame_chunk chunk;
        struct msg_frame_end end;
        struct msg_frame_note note;
        struct msg_frame_finish finish;
        struct msg_frame_reply reply;
        struct msg_frame_outcome outcome;
        struct msg_frame_attributes attributes;
        struct msg_frame_block block;
        struct msg_frame_survey survey;
        struct msg_frame_findings findings;
        struct msg_frame_folder folder;
    } as;
};

/* Appends the header and the message; the caller sends `data_size` bytes after them. */
void frame_encode(enum frame_type type, const void *message, size_t data_size, struct buffer *out);

/* Sets `*size` to the length of the frame that starts `bytes`, as far as they tell. If they hold
 * that much, `frame` is filled, and points into them and into `arena`. False if it is damaged. */
bool frame_decode(struct blob bytes, struct frame *frame, size_t *size, struct arena *arena,
                  struct error *error);
/* Fills in the type and the message of a frame whose bytes have been checked. */
bool frame_decode_message(uint64_t type, struct blob message, struct frame *frame,
                          struct arena *arena, struct error *error);
