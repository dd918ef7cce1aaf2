/* The course of a job that sends files and folders: the survey, the walk, and a mirror's steps
 * before and after that. For the producer's thread. */
#pragma once

#include "proto/survey.h"
#include "services/transfer/job/job.h"
#include "services/transfer/sender/question.h"

/* `theirs` may be read once the filter's `destination` has returned. */
void tree_job_run(struct job *job, struct question *question, const struct survey_terms *theirs);
