/* The sender's side of a survey: it fills requests, and learns by digest which folders the walk may
 * pass over. docs/internals/surveys.md has the steps. For the producer's thread. */
#pragma once

#include "proto/survey.h"
#include "services/transfer/disk/tree_digest.h"
#include "services/transfer/sender/question.h"
#include "services/transfer/sender/reader.h"

struct survey_client {
    struct job *job;
    struct question *question;
    struct filter *filter;
    struct reader reader;
    struct tree_digest tree;
    const struct source_root *root; /* in hand */
    uint8_t *root_matches;          /* an enum folder_match for each; absent, or it differs */

    /* The next request. */
    struct buffer digests, names, rules;
    struct survey_path last_digest, last_name;
    size_t bytes;
    struct arena arena;
};

struct survey_client *survey_client_new(struct job *job, struct question *question);
void survey_client_free(struct survey_client *survey);

/* Each of these is false, or NULL, once the sender is stopping. */

/* Tells the rules, and compares the sources' folders with their copies. */
bool survey_client_compare(struct survey_client *survey, const struct survey_terms *theirs);
/* Sends what has been added. */
const struct msg_frame_findings *survey_client_ask(struct survey_client *survey,
                                                   enum survey_step step);
/* These first send what has been added, if the request is full. */
bool survey_client_add_name(struct survey_client *survey, const char *path,
                            struct msg_survey_name name);
bool survey_client_add_contents(struct survey_client *survey, const char *path,
                                struct digest digest);

/* Makes the root the one in hand. False if the job leaves it out; `status` is zero if it cannot be
 * looked at. */
bool survey_client_take_root(struct survey_client *survey, const struct source_root *root,
                             struct stat *status);
/* Where a path of a source is on this machine, for the caller to free. */
char *survey_client_locate(const struct source_root *root, const char *path);
/* If a volume is mounted at that path, a later mirror will miss it. */
void survey_client_note_volume(const struct survey_client *survey, const struct source_root *root,
                               const char *path);
/* As in struct walk. What is passed over is counted as skipped. */
enum walk_need survey_client_need(struct survey_client *survey, const char *path);
