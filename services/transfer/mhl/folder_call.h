/* The work on a folder that must happen on its own machine, whether that machine's user asks for it
 * or a peer: `verify`; and, around the copy of an offload, `examine` and `record`. It blocks. */
#pragma once

#include "lib/os/backing.h"
#include "services/transfer/job/job.h"
#include "services/transfer/mhl/inventory.h"

/* Of the entries or notes in one frame, counted by folder_call_weight. */
#define FOLDER_CALL_BATCH_BYTES (96 << 10)

struct folder_call {
    enum action action;
    struct job *job;  /* if it is accepted, `path` is in the inbox or a share */
    const char *path; /* else it is absolute */
    struct msg_folder_question question;
    struct inventory entries; /* the card's; for `verify`, a list's or none */
    struct observer *observer;

    struct msg_folder_answer answer; /* its fault, cause and reason are only for the wire */
    struct arena arena;
};

bool folder_call_run(struct folder_call *call, struct error *error);
void folder_call_free(struct folder_call *call);

/* Fills in what an answer says of the storage at `real`, an absolute path without links. */
bool folder_call_describe(const char *real, struct backing *storage, struct msg_folder_answer *out,
                          struct arena *arena, struct error *error);
/* At least what an entry or a note with so much text takes in a frame. */
static inline size_t folder_call_weight(size_t text)
{
    return text + 256;
}
