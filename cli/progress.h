/* The progress line of a running job. No I/O. */
#pragma once

#include "proto/messages.h"

#define PROGRESS_SAMPLES 12
#define PROGRESS_SAMPLE_SECONDS 0.25

/* The last few seconds of a job. Start from {0}. */
struct progress {
    struct progress_sample {
        double seconds;
        uint64_t wire_bytes;
    } samples[PROGRESS_SAMPLES];
    size_t count;
    double rate; /* bytes a second on the wires */
};

void progress_observe(struct progress *progress, const struct msg_job *job);
/* Printable, and narrower than `columns`: what matters least is left out first. */
char *progress_line(const struct msg_job *job, double rate, size_t columns, struct arena *arena);
/* The wires in use now: "thunderbolt+ethernet", or "". */
char *progress_wires(const struct msg_job *job, struct arena *arena);
/* From 0 to 1, for a job that is counted. */
double progress_share(const struct msg_job *job);
